package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// ServersPath and a server's slug start the paths that are about it. Each has its own redirect
// URI, so that one authorization server cannot have another's answer taken for its own.
const ServersPath = "/oauth/servers/"

// The ends of those paths.
const (
	CallbackName = "/callback"
	DocumentName = "/client.json"
)

// RedirectURI returns the one for the server with this slug, under the gateway's URL.
func RedirectURI(base, slug string) string { return base + ServersPath + slug + CallbackName }

// Document returns the gateway's metadata document for the server with this slug.
func (b *Broker) Document(slug string) authserver.Description {
	d := authserver.Description{
		ID: b.BaseURL() + ServersPath + slug + DocumentName, Name: "MCP Gateway", Type: "web", Redirects: []string{RedirectURI(b.BaseURL(), slug)},
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, AuthMethod: authserver.None,
	}
	if base, _ := url.Parse(b.BaseURL()); config.IsLoopback(base.Hostname()) {
		d.Type = "native"
	}
	return d
}

// registration is a client id of the gateway's, and the issuer that it belongs to. It is a stored format.
type registration struct {
	ID      string            `json:"id"`
	Client  authserver.Client `json:"client"`
	Created time.Time         `json:"created"`
	Expires time.Time         `json:"expires,omitzero"`
}

func (r registration) Filing() registry.Filing { return registry.Filing{ID: r.ID, Expires: r.Expires} }

func (b *Broker) registrationID(s *config.Server, issuer string) string {
	return string(wire.Strings([]string{s.Key, issuer, RedirectURI(b.BaseURL(), s.Auth.Slug)}))
}

var errNoRegistration = errors.New("its authorization server registers no clients: register the gateway there, and set auth.clientId")

// client returns what the gateway is to an authorization server. With doubted, one that has registered itself a
// while ago does so again: a server that has forgotten it tells only the user's browser.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/client-registration
func (b *Broker) client(ctx context.Context, s *config.Server, d discovery, doubted bool) (authserver.Client, error) {
	c := s.Auth
	if c.ClientID != "" {
		client := authserver.Client{Server: d.server, ID: c.ClientID}
		return configured(client, c), b.bind(ctx, s, client)
	}
	own := b.Document(c.Slug)
	if reachable := c.ClientDocument != "" || strings.HasPrefix(own.ID, "https:") && own.Type == "web"; d.server.TakesDocuments && reachable && c.Registration != config.DynamicRegistration {
		return authserver.Client{Server: d.server, ID: cmp.Or(c.ClientDocument, own.ID)}, nil
	} else if d.server.Registration == "" {
		return authserver.Client{}, errNoRegistration
	}
	id := b.registrationID(s, d.server.Issuer)
	r, err := b.registrations.Get(ctx, id)
	if errors.Is(err, registry.ErrNotFound) || err == nil && doubted && time.Since(r.Created) > time.Minute {
		r = &registration{ID: id, Created: time.Now().UTC()}
		if r.Client, r.Expires, err = authserver.Register(ctx, d.web, d.server, own); err != nil {
			return authserver.Client{}, fmt.Errorf("registering with its authorization server (auth.clientId would do without): %w", err)
		}
		err = b.registrations.Put(ctx, r)
	}
	if err != nil {
		return authserver.Client{}, err
	}
	r.Client.Server = d.server
	return r.Client, nil
}

// configured adds the secret that the config has for a client, which is stored nowhere else.
func configured(client authserver.Client, c *config.Credential) authserver.Client {
	if client.ID == c.ClientID {
		client.Secret, client.PrivateKey = c.ClientSecret, c.PrivateKey
	}
	return client
}

// NeedsStore reports whether a token can be asked for only with the database: to read a connection, or to [Broker.bind].
func NeedsStore(c *config.Credential) bool {
	return c.Connects() || c != nil && c.Type == config.ClientCredentials && c.Issuer == "" && c.TokenURL == ""
}

// bind keeps a configured client's secret from any other issuer than the one that the config has last
// named, or else the first that its server has.
func (b *Broker) bind(ctx context.Context, s *config.Server, client authserver.Client) error {
	if !NeedsStore(s.Auth) || s.Auth.TokenURL != "" {
		return nil
	}
	id := string(wire.Strings([]string{s.Key, client.ID}))
	first, err := b.registrations.Get(ctx, id)
	switch differs := err == nil && first.Client.Server.Issuer != client.Server.Issuer; {
	case errors.Is(err, registry.ErrNotFound), differs && s.Auth.Issuer != "":
		return b.registrations.Put(ctx, &registration{ID: id, Client: client, Created: time.Now().UTC()})
	case differs:
		return fmt.Errorf("it now names the authorization server %+.200q, and its clientId was used with %+.200q: if that is right, set auth.issuer",
			client.Server.Issuer, first.Client.Server.Issuer)
	}
	return err
}

// unregister drops a client that its authorization server has forgotten, unless another has taken its place.
func (b *Broker) unregister(ctx context.Context, s *config.Server, client authserver.Client) {
	id := b.registrationID(s, client.Server.Issuer)
	if r, err := b.registrations.Get(ctx, id); err == nil && r.Client.ID == client.ID {
		_ = b.registrations.Delete(ctx, id) // or else a second try to connect replaces it
	}
}
