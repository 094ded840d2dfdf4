package admin

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

// Connections is accounts at servers, connected or not.
type Connections struct {
	Connections []Connection `json:"connections"`
}

// Connection is one, without its tokens.
type Connection struct {
	Server string                `json:"server"`
	Type   config.CredentialType `json:"type,omitzero"` // empty if the config no longer has such a server
	Shared bool                  `json:"shared"`
	Help   string                `json:"help,omitzero"`
	State  string                `json:"state"`

	Issuer    string    `json:"issuer,omitzero"`
	Subject   string    `json:"subject,omitzero"`
	By        string    `json:"by,omitzero"`
	Connected time.Time `json:"connected,omitzero"`
	Scopes    []string  `json:"scopes,omitempty"`
	Wanted    []string  `json:"wanted,omitempty"`
	// RedirectURI is what an administrator registers at the server's provider.
	RedirectURI string `json:"redirectUri,omitzero"`
}

func (a *api) describeConnection(c *call, key string, stored *oauth.Connection) Connection {
	shown, s := Connection{Server: key, State: "none"}, a.Gateway.Config().Servers[key]
	if stored != nil {
		shown = Connection{
			Server: key, Shared: stored.Subject == "", State: "connected", Issuer: stored.Issuer, Subject: stored.Subject,
			By: stored.By, Connected: stored.Created, Scopes: stored.Scopes, Wanted: stored.Wanted,
		}
		switch {
		case !stored.Serves(s):
			shown.State = "unused"
			return shown
		case stored.Lapsed():
			shown.State = "lapsed"
		case stored.Refused:
			shown.State = "refused"
		}
	}
	if shown.Type, shown.Shared, shown.Help = s.Auth.Type, !s.Auth.Personal(), s.Auth.Help; s.Auth.Type == config.OAuth && c.may(config.Administer) {
		shown.RedirectURI = oauth.RedirectURI(a.Gateway.Config().BaseURL, s.Auth.Slug)
	}
	return shown
}

// connectable returns the servers at which the caller may connect an account.
func (a *api) connectable(c *call) []*config.Server {
	own := a.Gateway.View(c.req).Accounts()
	return slices.DeleteFunc(a.Gateway.Config().SortedServers(), func(s *config.Server) bool {
		mine := slices.ContainsFunc(own, func(other *config.Server) bool { return other.Key == s.Key })
		return !s.Auth.Connects() || !mine && (s.Auth.Personal() || !c.may(config.Administer))
	})
}

// checkLink refuses a connect link that was made for someone else. user is empty for one who has come with none.
func (a *api) checkLink(c *call, user string) error {
	if user != "" && !a.Gateway.LinkIsFor(user, c.req.Caller.User()) {
		return wire.Errorf(wire.CodeForbidden, "this link was made for another user than %s, so it connects nothing: "+
			"if your own client has given it to you, sign in here as that client does", c.name()).Because(wire.OutcomeDenied, "the connect link was made for another user")
	}
	return nil
}

func (a *api) connections(c *call) error {
	action, everyone := gateway.Action{Routine: !c.query.Has("user"), Server: c.query.Get("server")}, c.query.Get("all") == "true"
	if everyone {
		action.Needs = administer
	}
	return answer(c, action, func(ctx context.Context) (all Connections, _ error) {
		if err := a.checkLink(c, c.query.Get("user")); err != nil {
			return all, err
		}
		vault := a.Gateway.Broker().Connections()
		stored, err := vault.Of(ctx, c.req.Caller.User())
		if everyone {
			stored, err = vault.All(ctx)
		} else if c.may(config.Administer) && err == nil {
			var shared []*oauth.Connection
			shared, err = vault.Of(ctx, wire.Owner{})
			stored = append(stored, shared...)
		}
		for _, one := range stored {
			all.Connections = append(all.Connections, a.describeConnection(c, one.Server, one))
		}
		for _, s := range a.connectable(c) {
			if !everyone && !slices.ContainsFunc(stored, func(one *oauth.Connection) bool { return one.Server == s.Key && one.Serves(s) }) {
				all.Connections = append(all.Connections, a.describeConnection(c, s.Key, nil))
			}
		}
		slices.SortFunc(all.Connections, func(a, b Connection) int { return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.By, b.By)) })
		return all, err
	})
}

// Connecting is one step in connecting an account.
type Connecting struct {
	Server string `json:"server"` // its key; when finishing, the name in its redirect URI
	User   string `json:"user,omitzero"`
	Token  string `json:"token,omitzero"`
	// Response is the query with which the browser has come back from the authorization server.
	Response string `json:"response,omitzero"`
}

// Connected is where to go on, or else the server that is now connected.
type Connected struct {
	Server string `json:"server"`
	URL    string `json:"url,omitzero"`
	// Problem is why the server lists nothing to the account, which is stored all the same.
	Problem string `json:"problem,omitzero"`
}

// connect takes a step at a server of a type. Its record has nothing of the body.
func (a *api) connect(kind config.CredentialType, step func(context.Context, *config.Server, *wire.Caller, Connecting) (string, error)) func(*call) error {
	return func(c *call) error {
		body, err := read[Connecting](c, nil)
		if err != nil {
			return invalid("the body must be a JSON object of up to 64 KiB, as %s/openapi.yaml has it", Path) // the cause could quote a token
		}
		servers := a.connectable(c)
		i := slices.IndexFunc(servers, func(s *config.Server) bool {
			return s.Auth.Type == kind && (body.Response == "" && s.Key == body.Server || body.Response != "" && s.Auth.Slug == body.Server)
		})
		if i < 0 {
			return notFound("you have no server %+.100q at which to connect an account in this way", body.Server)
		}
		s := servers[i]
		action := gateway.Action{Server: s.Key, Details: details(map[string]bool{"shared": !s.Auth.Personal()})}
		if !s.Auth.Personal() {
			action.Needs = administer
		}
		return answer(c, action, func(ctx context.Context) (done Connected, err error) {
			if done.Server, err = s.Key, a.checkLink(c, body.User); err == nil {
				done.URL, err = step(ctx, s, c.req.Caller, body)
			}
			if err == nil && done.URL == "" {
				done.Problem = a.Gateway.Try(ctx, s.Key, c.req.Caller)
			}
			return done, err
		})
	}
}

func (a *api) begin(ctx context.Context, s *config.Server, by *wire.Caller, _ Connecting) (string, error) {
	return a.Gateway.Broker().Begin(ctx, s, by)
}

func (a *api) finish(ctx context.Context, s *config.Server, by *wire.Caller, body Connecting) (string, error) {
	response, _ := url.ParseQuery(body.Response) // what cannot be read is missing
	return "", a.Gateway.Broker().Finish(ctx, s, by, response)
}

func (a *api) enter(ctx context.Context, s *config.Server, by *wire.Caller, body Connecting) (string, error) {
	return "", a.Gateway.Broker().Enter(ctx, s, by, body.Token)
}

// Disconnecting names a connection: by default the caller's own.
type Disconnecting struct {
	Server  string `json:"server"`
	Shared  bool   `json:"shared,omitzero"`
	Issuer  string `json:"issuer,omitzero"`
	Subject string `json:"subject,omitzero"`
}

func (a *api) disconnect(c *call) error {
	body, err := read[Disconnecting](c, nil)
	if err != nil {
		return err
	}
	owner, action := c.req.Caller.User(), gateway.Action{Server: body.Server, Name: body.Subject, Details: details(body)}
	if named := (wire.Owner{Issuer: body.Issuer, Subject: body.Subject}); body.Shared {
		owner, action.Needs = wire.Owner{}, administer
	} else if named != (wire.Owner{}) && named != owner {
		owner, action.Needs = named, administer
	}
	return answer(c, action, func(ctx context.Context) (none struct{}, _ error) {
		broker := a.Gateway.Broker()
		stored, err := broker.Connections().Of(ctx, owner)
		if i := slices.IndexFunc(stored, func(one *oauth.Connection) bool { return one.Server == body.Server }); i >= 0 {
			return none, broker.Remove(ctx, a.Gateway.Config().Servers[body.Server], stored[i])
		}
		return none, cmp.Or(err, notFound("no such account is connected at %+.100q", body.Server))
	})
}
