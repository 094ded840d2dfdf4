package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

const (
	attemptTime = 30 * time.Minute
	maxAttempts = 10 // of one user
	maxToken    = 16 << 10
)

// attempt is a connection that waits for its authorization server's answer. It is kept under the
// user who has begun it, so that nobody else can finish it. It is a stored format.
type attempt struct {
	authserver.Attempt
	Connection Connection
	Expires    time.Time
}

func (b *Broker) changeAttempts(user wire.Owner, edit func([]attempt) []attempt) error {
	name := holder{User: user}.id()
	row, err := b.attempts.Get(name)
	for swapped := false; err == nil && !swapped; {
		next := edit(slices.DeleteFunc(slices.Clone(row.Value), func(a attempt) bool { return time.Now().After(a.Expires) }))
		row, swapped, err = b.attempts.Swap(name, row, &next)
	}
	return err
}

func newConnection(s *config.Server, by *wire.Caller) Connection {
	user := holderOf(s, by.User()).User
	return Connection{ID: rand.Text(), Server: s.Key, Issuer: user.Issuer, Subject: user.Subject, By: cmp.Or(by.Email, by.Subject), Target: targetOf(s)}
}

// cannotConnect has all that has gone wrong, which the user needs in order to get help.
func cannotConnect(s *config.Server, err error) error {
	if _, own := errors.AsType[*wire.Error](err); own {
		return err
	}
	return wire.Errorf(wire.CodeUnavailable, "server %s cannot be connected: %s", s.Key, redact.Known(s.Secrets)(err.Error()))
}

// Begin returns the URL at which a user lets the gateway use their account at a server with OAuth.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#scope-selection-strategy
func (b *Broker) Begin(ctx context.Context, s *config.Server, by *wire.Caller) (string, error) {
	found, err := discover(ctx, s)
	if err != nil {
		return "", cannotConnect(s, err)
	}
	waiting, _ := b.attempts.Get(holder{User: by.User()}.id()) // what fails here fails below
	client, err := b.client(ctx, s, found, slices.ContainsFunc(waiting.Value, func(a attempt) bool { return a.Connection.Server == s.Key }))
	if err != nil {
		return "", cannotConnect(s, err)
	}
	c := newConnection(s, by)
	c.Client, c.Inside, c.Resource, c.Scopes = client, found.inside, found.resource, found.scopes
	if s.Auth.ClientID != "" {
		c.Client.Secret, c.Client.PrivateKey = "", ""
	}
	if old, err := b.connections.Get(ctx, c.holder().id()); old.Serves(s) && old.Client.Server.Issuer == found.server.Issuer {
		c.Scopes = union(c.Scopes, old.Scopes, old.Wanted)
	} else if err != nil && !errors.Is(err, registry.ErrNotFound) {
		return "", err
	}
	parameters := authserver.Form(s.Auth.Parameters, "audience", s.Auth.Audience)
	if slices.Contains(found.server.Scopes, "offline_access") && len(c.Scopes) > 0 { // alone, it would replace the default scopes
		c.Scopes = union(c.Scopes, []string{"offline_access"})
	}
	if slices.Contains(c.Scopes, "offline_access") && !parameters.Has("prompt") && s.Auth.TokenURL == "" {
		parameters.Set("prompt", "consent") // as OpenID Connect requires for it
	}
	if len(c.Scopes) > 0 {
		parameters.Set("scope", strings.Join(c.Scopes, " "))
	}
	a := attempt{authserver.NewAttempt(RedirectURI(b.BaseURL(), s.Auth.Slug), found.resource), c, time.Now().Add(attemptTime)}
	address, err := client.URL(a.Attempt, parameters)
	if err != nil {
		return "", cannotConnect(s, err)
	}
	return address, b.changeAttempts(by.User(), func(all []attempt) []attempt { return append(all[max(len(all)+1-maxAttempts, 0):], a) })
}

// Finish takes the query with which a user's browser has come back to the server's redirect URI.
func (b *Broker) Finish(ctx context.Context, s *config.Server, by *wire.Caller, response url.Values) error {
	var a *attempt
	err := b.changeAttempts(by.User(), func(all []attempt) []attempt {
		a = nil
		if i := slices.IndexFunc(all, func(a attempt) bool {
			return a.State == response.Get("state") && a.Connection.Serves(s) && a.Connection.Server == s.Key
		}); i >= 0 {
			a = new(all[i])
			return slices.DeleteFunc(all, func(a attempt) bool { return a.Connection.Server == s.Key })
		}
		return all
	})
	if err != nil {
		return err
	} else if a == nil {
		return wire.Errorf(wire.CodeForbidden, "nothing was connected: you have not begun this yourself, or it is over or has taken too long").Because(wire.OutcomeDenied, "")
	}
	c := &a.Connection
	client := configured(c.Client, s.Auth)
	ctx = context.WithoutCancel(ctx) // the code is good once
	if c.Tokens, err = client.Redeem(ctx, webFor(s, c.Inside), a.Attempt, response); authserver.Refused(err, "access_denied") {
		return wire.Errorf(wire.CodeForbidden, "server %s was not connected, since you or its provider have not allowed that: %v", s.Key, err).Because(wire.OutcomeDenied, "")
	} else if err != nil {
		return cannotConnect(s, fmt.Errorf("its authorization server: %w", err))
	}
	c.Client.Method = client.Method
	return b.store(ctx, c)
}

// Enter stores the personal token that a user has typed.
func (b *Broker) Enter(ctx context.Context, s *config.Server, by *wire.Caller, token string) error {
	if token = strings.TrimSpace(token); len(*s.Auth.Prefix) > 0 && len(token) > len(*s.Auth.Prefix) && strings.EqualFold(token[:len(*s.Auth.Prefix)], *s.Auth.Prefix) {
		token = strings.TrimSpace(token[len(*s.Auth.Prefix):])
	}
	if token == "" || len(token) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return wire.Errorf(wire.CodeInvalidParams, "a token is one line of up to %d ASCII characters: copy it again", maxToken)
	}
	c := newConnection(s, by)
	c.Tokens = authserver.Tokens{Access: token, Issued: time.Now().UTC()}
	return b.store(ctx, &c)
}

func (b *Broker) store(ctx context.Context, c *Connection) error {
	c.Created = time.Now().UTC()
	defer b.publish(c.holder()) // a write that seems to have failed may not have
	return b.connections.Put(ctx, c)
}

// Connections returns the stored ones.
func (b *Broker) Connections() *registry.Vault[Connection] { return b.connections }

// Remove deletes a connection, and tells its authorization server. s is nil if the config no longer has the server.
func (b *Broker) Remove(ctx context.Context, s *config.Server, c *Connection) error {
	err := b.connections.Delete(ctx, c.holder().id())
	if b.publish(c.holder()); err == nil && c.Serves(s) && c.Client.Server != nil {
		client := configured(c.Client, s.Auth)
		_ = client.Revoke(ctx, webFor(s, c.Inside), cmp.Or(c.Tokens.Refresh, c.Tokens.Access)) // nobody has the token any more
	}
	return err
}
