package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// Connection is an account at a server that someone has connected. It is a stored format.
type Connection struct {
	ID      string    `json:"id"` // is another each time that it is connected
	Server  string    `json:"server"`
	Issuer  string    `json:"issuer,omitzero"` // of its user; empty for one that all share
	Subject string    `json:"subject,omitzero"`
	By      string    `json:"by"`
	Created time.Time `json:"created"`
	// Target is the type of credential and the origin that it was given for. It is sent nowhere else.
	Target string `json:"target"`

	Tokens  authserver.Tokens `json:"tokens"`           // zero once the login has lapsed
	Refused bool              `json:"refused,omitzero"` // by the server, when it was last sent

	Client   authserver.Client `json:"client,omitzero"`
	Inside   bool              `json:"inside,omitzero"`
	Resource string            `json:"resource,omitzero"`
	Scopes   []string          `json:"scopes,omitempty"` // that were asked for
	Wanted   []string          `json:"wanted,omitempty"` // by the server, beyond those
}

func (c Connection) holder() holder {
	return holder{c.Server, wire.Owner{Issuer: c.Issuer, Subject: c.Subject}}
}

// Filing implements [registry.Filed].
func (c Connection) Filing() registry.Filing {
	return registry.Filing{ID: c.holder().id(), Owner: c.holder().User}
}

func targetOf(s *config.Server) string {
	if !s.IsChild() {
		return string(s.Auth.Type) + " " + outbound.Origin(s.URL)
	}
	return string(s.Auth.Type)
}

// Serves reports whether a connection, which may be nil, was made for the server as it is configured now.
func (c *Connection) Serves(s *config.Server) bool {
	if c == nil || s == nil || !s.Auth.Connects() || c.Target != targetOf(s) || s.Auth.Personal() != (c.Subject != "") {
		return false
	}
	// The secret in the config is for the authorization server in the config.
	switch from := c.Client.Server; {
	case from == nil:
		return true
	case s.Auth.TokenURL != "":
		return from.Token == s.Auth.TokenURL
	default:
		return from.Issuer != "" && (s.Auth.Issuer == "" || from.Issuer == s.Auth.Issuer)
	}
}

// Lapsed reports whether its user must connect again.
func (c *Connection) Lapsed() bool { return !c.Tokens.Valid() && c.Tokens.Refresh == "" }

// reading is a connection as it was read. It is nil if there was none.
type reading struct {
	*Connection
	at     cluster.Stamp
	server *config.Server
	serves bool
}

// read returns the holder's connection, or nil. While the database is away it goes by the last that it knew.
func (b *Broker) read(ctx context.Context, a *account, s *config.Server) (*Connection, error) {
	current := func(r *reading) bool {
		return r != nil && r.server == s && (b.Cluster.Trusts(r.at) || r.at.Age() < authserver.Pause)
	}
	r := a.connection.Load()
	if !current(r) {
		within := ctx
		if r != nil {
			var cancel context.CancelFunc
			within, cancel = context.WithTimeout(ctx, cluster.Briefly)
			defer cancel()
		}
		if err := a.lock(within); err != nil && r == nil {
			return nil, err
		} else if err == nil {
			defer a.unlock()
			if r = a.connection.Load(); !current(r) {
				if r, err = b.reread(within, a, s, r); err != nil {
					return nil, err
				}
			}
		}
	}
	if r.server == s && r.serves || r.server != s && r.Serves(s) {
		return r.Connection, nil
	}
	return nil, nil
}

func (b *Broker) reread(ctx context.Context, a *account, s *config.Server, known *reading) (*reading, error) {
	at := b.Cluster.Now()
	c, err := b.connections.Get(ctx, a.id())
	switch {
	case err != nil && !errors.Is(err, registry.ErrNotFound) && known == nil:
		return nil, err
	case err != nil && !errors.Is(err, registry.ErrNotFound):
		c, at = known.Connection, b.Cluster.Now()
	case known != nil && known.id() != c.id():
		b.forget(a.holder) // its announcement was missed
	}
	return a.take(c, s, at), nil
}

func (c *Connection) id() string {
	if c == nil {
		return ""
	}
	return c.ID
}

func (a *account) take(c *Connection, s *config.Server, at cluster.Stamp) *reading {
	r := &reading{c, at, s, c.Serves(s)}
	a.connection.Store(r)
	return r
}

// ConnectionID returns what is another each time that a user connects their account, and "" while they have none.
func (b *Broker) ConnectionID(ctx context.Context, s *config.Server, user wire.Owner) string {
	if !s.Auth.Connects() {
		return ""
	}
	c, _ := b.read(ctx, b.account(holderOf(s, user)), s)
	return c.id()
}

// AwaitConnection blocks until a user's [Broker.ConnectionID] is neither before nor "", and reports whether that came before ctx ended.
func (b *Broker) AwaitConnection(ctx context.Context, s *config.Server, user wire.Owner, before string) bool {
	for ctx.Err() == nil {
		next := *b.next.Load()
		if now := b.ConnectionID(ctx, s, user); now != before && now != "" {
			return true
		}
		select {
		case <-next:
		case <-time.After(cluster.LeasePeriod): // a replica that is out of touch hears of none
		case <-ctx.Done():
		}
	}
	return false
}

// Why a user must connect.
const (
	notConnected = "has no account connected"
	lapsed       = "has ended the login"
	// Refused is for a token that is the best to be had.
	Refused = "does not take the account's token"
)

// serves reports whether there is no need, or no use, to refresh the token.
func (c *Connection) serves(refused string) bool {
	if c.Tokens.Refresh == "" {
		return c.Tokens.Valid()
	}
	return c.Tokens.Serves(refused)
}

func (b *Broker) connected(ctx context.Context, a *account, s *config.Server, refused string) (string, error) {
	c, err := b.read(ctx, a, s)
	if err == nil && c != nil && !c.serves(refused) && !c.Lapsed() {
		c, err = b.refresh(ctx, a, s, refused)
	}
	switch {
	case err != nil && (c == nil || !c.Tokens.Valid() || refused != ""):
		return "", unobtainable(s, err)
	case c == nil:
		return "", NotConnected(s, notConnected)
	case c.Lapsed():
		return "", NotConnected(s, lapsed)
	}
	return c.Tokens.Access, nil
}

// refresh runs once for all requests on all replicas, since a refresh token may be good only once.
// With an error it returns the connection as it was.
func (b *Broker) refresh(ctx context.Context, a *account, s *config.Server, refused string) (*Connection, error) {
	if err := a.lock(ctx); err != nil {
		return nil, err
	}
	defer a.unlock()
	before, at := a.connection.Load().Connection, b.Cluster.Now()
	if err := a.failed(""); !before.Serves(s) {
		return nil, nil
	} else if before.serves(refused) || before.Lapsed() {
		return before, nil
	} else if err != nil {
		return before, err
	}
	c, err := b.connections.Change(ctx, a.id(), func(ctx context.Context, c *Connection) (bool, error) {
		if !c.Serves(s) || c.serves(refused) || c.Lapsed() {
			return false, nil
		}
		client := configured(c.Client, s.Auth)
		tokens, err := client.Renew(ctx, webFor(s, c.Inside), c.Tokens.Refresh, c.Resource)
		// A secret in the config can be mended, and a document be reached again. Then all logins go on.
		if authserver.Refused(err, "invalid_client", "unauthorized_client") && c.Client.ID != s.Auth.ClientID && !strings.HasPrefix(c.Client.ID, "https://") {
			b.unregister(ctx, s, c.Client)
		} else if err != nil && !authserver.Lapsed(err) {
			return false, fmt.Errorf("its authorization server: %w", err)
		}
		c.Tokens = tokens
		c.Tokens.Forced = err == nil && refused != ""
		return true, nil
	})
	if err != nil && !errors.Is(err, registry.ErrNotFound) {
		if ctx.Err() == nil {
			a.failure.Store(&failure{err: err, at: time.Now()})
		}
		return before, err
	}
	if c.id() != before.id() {
		b.forget(a.holder)
	}
	if !a.take(c, s, at).serves {
		return nil, nil
	}
	return c, nil
}

// Heard notes whether a server has taken the token of a connection, if that is news.
func (b *Broker) Heard(ctx context.Context, u Use, token string, refused bool) {
	a := b.account(holderOf(u.Server, u.User))
	known := a.connection.Load()
	if known == nil || known.Connection == nil || known.Refused == refused || known.Tokens.Access != token || a.lock(ctx) != nil {
		return
	}
	defer a.unlock()
	if a.connection.Load() != known {
		return
	}
	noted := *known.Connection
	noted.Refused = refused
	a.take(&noted, u.Server, known.at)
	_, _ = b.connections.Change(ctx, a.id(), func(_ context.Context, c *Connection) (bool, error) { // or else only the console is behind
		c.Refused = refused
		return c.ID == noted.ID, nil
	})
}

// Lacking takes the headers of a 403. If they ask for scopes that the user has not been asked for, it
// notes those and returns the error that sends the user to connect again. Otherwise it returns nil.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#step-up-authorization-flow
func (b *Broker) Lacking(ctx context.Context, u Use, header http.Header) error {
	heard, a := authserver.ChallengeOf(header), b.account(holderOf(u.Server, u.User))
	if !heard.Lacking || u.Server.Auth.Type != config.OAuth {
		return nil
	}
	var wanted []string
	_, err := b.connections.Change(ctx, a.id(), func(_ context.Context, c *Connection) (bool, error) {
		wanted = slices.DeleteFunc(heard.Scopes, func(scope string) bool { return slices.Contains(c.Scopes, scope) || len(scope) > maxScope })
		before := len(c.Wanted)
		c.Wanted = union(c.Wanted, wanted)
		return len(c.Wanted) > before && len(c.Wanted) <= maxWanted, nil
	})
	if err != nil || len(wanted) == 0 {
		return nil //nolint:nilerr // the server's own refusal says more
	}
	return NotConnected(u.Server, fmt.Sprintf("needs more access for this (the scopes %.300q)", strings.Join(wanted, " ")))
}

const maxScope, maxWanted = 500, 100

func union(lists ...[]string) (all []string) {
	for _, word := range slices.Concat(lists...) {
		if !slices.Contains(all, word) {
			all = append(all, word)
		}
	}
	return all
}
