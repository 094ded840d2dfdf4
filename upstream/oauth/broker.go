// Package oauth gets and keeps the credentials with which the gateway reaches servers.
//
// What someone has connected in the console lasts, and is in the database. What can be had again
// at any time is only cached, where replicas share their short-lived state.
package oauth

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// Options is what a [Broker] works on.
type Options struct {
	Secrets seal.Secrets
	Cluster *cluster.Cluster
	// Store is nil for a broker that serves no client, and has no connections.
	Store *registry.Store
	// BaseURL returns the gateway's.
	BaseURL func() string
	// ProviderToken returns the access token that a caller's identity provider has issued, or "".
	ProviderToken func(context.Context, *wire.Caller) (string, error)
}

// Broker is safe for concurrent use.
type Broker struct {
	Options
	connections   *registry.Vault[Connection]
	registrations *registry.Vault[registration]
	minted        *cluster.Table[minted]
	attempts      *cluster.Table[[]attempt]
	announce      *cluster.Topic[holder]
	signer        *signer
	changed       atomic.Pointer[func(server string, user wire.Owner)]
	next          atomic.Pointer[chan struct{}] // is closed when any account changes

	mu       sync.RWMutex
	accounts map[holder]*account
	swept    time.Time
}

// holder is whose credential for a server something is. User is zero for one that all share.
type holder struct {
	Server string
	User   wire.Owner
}

func holderOf(s *config.Server, user wire.Owner) holder {
	if !s.Auth.Personal() {
		return holder{Server: s.Key}
	}
	return holder{s.Key, user.User()}
}

func (h holder) id() string {
	return string(wire.Strings([]string{h.Server, h.User.Issuer, h.User.Subject}))
}

// NewBroker returns a broker for a cluster that has not started.
func NewBroker(o Options) *Broker {
	b := &Broker{
		Options: o, signer: newSigner(o.Secrets), accounts: map[holder]*account{},
		minted: cluster.NewTable[minted](o.Cluster, "upstream-token", longestLife), attempts: cluster.NewTable[[]attempt](o.Cluster, "connecting", attemptTime),
	}
	if o.Store != nil {
		b.connections, b.registrations = registry.NewVault[Connection](o.Store, "connection"), registry.NewVault[registration](o.Store, "registration")
	}
	b.next.Store(new(make(chan struct{})))
	b.announce = cluster.NewTopic(o.Cluster, "connection.changed", func(_ cluster.Replica, h holder) { b.forget(h) })
	return b
}

// OnChange has changed called, on every replica, when an account is connected, replaced or removed. It must not block.
func (b *Broker) OnChange(changed func(server string, user wire.Owner)) { b.changed.Store(&changed) }

// forget drops what this replica knows of a credential.
func (b *Broker) forget(h holder) {
	b.mu.Lock()
	delete(b.accounts, h)
	b.mu.Unlock()
	if changed := b.changed.Load(); changed != nil {
		(*changed)(h.Server, h.User)
	}
	close(*b.next.Swap(new(make(chan struct{}))))
}

func (b *Broker) publish(h holder) {
	b.forget(h)
	b.announce.Publish(h)
	b.Cluster.Flush()
}

// accountIdle is how long an account that is not used stays in memory.
const accountIdle = 24 * time.Hour

// account is what this replica knows of one holder's credential.
type account struct {
	holder
	used atomic.Int64 // in Unix seconds
	// busy is held by the one request that asks the database or an authorization server.
	busy chan struct{}

	connection atomic.Pointer[reading]
	tokens     atomic.Pointer[[]minted] // newest first
	failure    atomic.Pointer[failure]
}

// failure is the last try to get a token, which is not made again at once.
type failure struct {
	err error
	of  string
	at  time.Time
}

func (a *account) failed(of string) error {
	if f := a.failure.Load(); f != nil && f.of == of && time.Since(f.at) < authserver.Pause {
		return f.err
	}
	return nil
}

func (b *Broker) account(h holder) *account {
	b.mu.RLock()
	a := b.accounts[h]
	b.mu.RUnlock()
	now := time.Now()
	if a == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		if now.Sub(b.swept) > time.Hour {
			b.swept = now
			maps.DeleteFunc(b.accounts, func(_ holder, a *account) bool { return now.Sub(time.Unix(a.used.Load(), 0)) > accountIdle })
		}
		if a = b.accounts[h]; a == nil {
			a = &account{holder: h, busy: make(chan struct{}, 1)}
			b.accounts[h] = a
		}
	}
	a.used.Store(now.Unix())
	return a
}

func (a *account) lock(ctx context.Context) error {
	select {
	case a.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (a *account) unlock() { <-a.busy }

// Use is one request's need of a credential.
type Use struct {
	Server *config.Server
	User   wire.Owner
	// Caller is nil if no user's request is behind it.
	Caller *wire.Caller
}

// Token returns the secret for a request, without its prefix. Unless refused is empty, the server has
// just turned that one down, and another is returned if one can be had. Errors are fit for a client.
func (b *Broker) Token(ctx context.Context, u Use, refused string) (string, error) {
	a := b.account(holderOf(u.Server, u.User))
	if u.Server.Auth.Connects() {
		return b.connected(ctx, a, u.Server, refused)
	}
	return b.mint(ctx, a, u, refused)
}

// NotConnected returns the error for a user who must connect their account, or again. why follows the server's name.
// For an account that all share it sends them to an administrator.
func NotConnected(s *config.Server, why string) *wire.Error {
	if !s.Auth.Personal() {
		return wire.Failuref(wire.OutcomeError, "server %s %s: an administrator must connect its shared account in the console", s.Key, why)
	}
	return wire.Failuref(wire.OutcomeInputRequired, "server %s %s", s.Key, why).WithCode(wire.CodeNotConnected)
}

// NeedsConnecting reports whether an error is one that a connect link helps with.
func NeedsConnecting(err error) bool {
	e, ok := err.(*wire.Error) //nolint:errorlint // it is never wrapped, and each call's error comes by here
	return ok && e.Code == wire.CodeNotConnected && !e.Relayed()
}

// unobtainable keeps what an authorization server has said, and where it is, for the operator.
func unobtainable(s *config.Server, err error) *wire.Error {
	if e, own := errors.AsType[*wire.Error](err); own {
		return e
	}
	e := wire.Failuref(wire.OutcomeError, "the gateway cannot get a token for server %s", s.Key)
	return e.Because(wire.OutcomeError, e.Message+": "+err.Error())
}
