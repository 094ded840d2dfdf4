package admin

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// Desk finds what people mean by the names that they give, whether or not a gateway runs.
type Desk struct {
	*registry.Store
	Config *config.Config
}

// Named returns what an order names, and why that may not be what is meant.
func (d *Desk) Named(ctx context.Context, order BlockOrder) (what registry.Blocked, doubt string, err error) {
	what.Kind, what.Name = order.Kind, strings.TrimSpace(order.What)
	switch issuer := order.Issuer; {
	case issuer != "" && what.Kind != registry.UserBlock:
		err = invalid("an issuer is for a user")
	case what.Kind == registry.ServerBlock:
		what.Server, err = ServerNamed(d.Config, what.Name)
		return registry.Blocked{Kind: what.Kind, Server: what.Server}, "", err
	case what.Kind == registry.ToolBlock:
		what.Server, what.Name, doubt, err = d.toolNamed(ctx, what.Name)
	case what.Kind == registry.UserBlock:
		what.Issuer, what.Name, doubt, err = d.userNamed(ctx, issuer, what.Name)
	case what.Kind == registry.TokenBlock:
		what.Name, doubt, err = d.credentialNamed(ctx, what.Name)
	default:
		err = invalid("cannot block a %+q: %s", string(order.Kind), config.Suggest(string(order.Kind), []string{"server", "tool", "user", "token"}))
	}
	if err == nil && what.Name == "" {
		err = invalid("the %s has no name", what.Kind)
	}
	return what, doubt, err
}

// userNamed takes a user as they are seen, or as members has them.
func (d *Desk) userNamed(ctx context.Context, issuer, name string) (_, _, doubt string, err error) {
	all, _ := d.Users(ctx) // the block fails too if this does
	if UsersNamed(all, name, "") == nil {
		prefix, rest, _ := strings.Cut(name, "/")
		if before, after, found := strings.Cut(name, "/user:"); found {
			prefix, rest = before, after
		}
		if _, unknown := d.Config.Auth.IssuerNamed(prefix); unknown == nil && rest != "" && issuer == "" {
			issuer, name = prefix, rest
		}
		if name = strings.TrimPrefix(name, "user:"); strings.HasPrefix(name, "group:") || strings.Contains(name, "*") {
			return "", "", "", invalid("a block is on one user, and takes no group or pattern: for those, give a role a deny rule")
		}
	}
	if issuer != "" {
		if issuer, err = d.Config.Auth.IssuerNamed(issuer); err != nil {
			return "", "", "", invalid("%v", err)
		}
	}
	users := UsersNamed(all, name, issuer)
	keys, _ := d.Keys(ctx)
	if users == nil {
		doubt = "no user with this subject or email address has been seen yet"
	}
	for _, k := range keys {
		stopped := (issuer == "" || issuer == config.OwnIssuer) && (k.Subject == name || strings.EqualFold(k.Email, name))
		if !stopped && k.Revoked.IsZero() && time.Now().Before(k.Expires) && slices.ContainsFunc(users, func(u *registry.User) bool { return u.Subject == k.Subject }) {
			doubt += fmt.Sprintf("%s has the same subject, and is not stopped by this block. ", k.ID)
		}
	}
	return issuer, name, doubt, err
}

var credential = regexp.MustCompile(registry.KeyPrefix + `\w+|mg[aor]1_[\w.-]+|eyJ[\w.=-]+`)

// credentialNamed returns the id of the token or key in text, whatever surrounds it, or else text as an id.
func (d *Desk) credentialNamed(ctx context.Context, text string) (id, doubt string, _ error) {
	found := credential.FindString(text)
	if id, whole := auth.CredentialID(found); whole {
		return id, "", nil
	} else if found != "" || len(text) > 200 || strings.ContainsFunc(text, unicode.IsSpace) {
		return "", "", invalid("that is neither a whole token or key nor the id of one")
	}
	keys, _ := d.Keys(ctx) // the block fails too if these do
	users, _ := d.Users(ctx)
	if i := slices.IndexFunc(keys, func(k *registry.Key) bool { return k.ID == text || strings.HasSuffix(k.ID, "-"+text) }); i >= 0 {
		return keys[i].ID, "", nil
	} else if !strings.HasPrefix(text, "login-") && !slices.ContainsFunc(users, func(u *registry.User) bool { return u.CredentialID == text }) {
		doubt = "that is not the id of a key or of anyone's latest token: compare it with credentialId in the audit log"
	}
	return text, doubt, nil
}

// ServerNamed returns the key of the server with this key or namespace.
func ServerNamed(c *config.Config, name string) (string, error) {
	keys := slices.AppendSeq(slices.Clone(c.Disabled), maps.Keys(c.Servers))
	if slices.Sort(keys); slices.Contains(keys, name) {
		return name, nil
	}
	for key, s := range c.Servers {
		if *s.Namespace == name && name != "" {
			return key, nil
		}
	}
	return "", invalid("there is no server %+q: %s", name, config.Suggest(name, keys))
}

// toolNamed returns the tool that is called so by clients, or by SERVER/NAME.
func (d *Desk) toolNamed(ctx context.Context, name string) (server, tool, doubt string, _ error) {
	shelves, err := d.Catalog(ctx, d.Config)
	if err != nil {
		return "", "", "", err
	}
	view := shelves.View(&wire.Request{Caller: &wire.Caller{Carried: []string{config.AdminRole}}}, nil)
	route := ResolveTool(d.Config, view, name)
	for _, profile := range slices.Sorted(maps.Keys(d.Config.Profiles)) {
		if t := view.Policy.Profile(profile).Renamed[name]; t != nil && route.Server == nil && route.Choices == nil {
			route = view.Direct(t.Server, wire.Tool, t.Name)
		}
	}
	switch {
	case route.Item == nil && strings.Contains(name, "*"):
		return "", "", "", invalid("a block is on one tool, and takes no pattern: block its server, or add a deny rule")
	case route.Choices != nil:
		return "", "", "", invalid("several servers have the tool %+q: name one of %s", name, strings.Join(route.Choices, ", "))
	case route.Server == nil:
		return "", "", "", invalid("no server has listed a tool %+q: name it as clients see it, or as SERVER/NAME", name)
	case route.Item == nil:
		doubt = "the server has not listed such a tool"
	}
	return route.Server.Key, route.Name, doubt, nil
}

// Catalog returns the tools that the servers last listed, under the names and rules of c.
func (d *Desk) Catalog(ctx context.Context, c *config.Config) (*catalog.Catalog, error) {
	listings, err := d.Listings(ctx)
	shelves := catalog.New(c, policy.New(c), nil)
	for server, listing := range listings {
		shelves.Listed(server, wire.Owner{}, listing)
	}
	return shelves, err
}

// ResolveTool finds a tool by what a client may call it, or by SERVER/NAME.
func ResolveTool(c *config.Config, view *catalog.View, name string) catalog.Route {
	route := view.Resolve(wire.Tool, name)
	for _, s := range c.SortedServers() {
		if own, ok := strings.CutPrefix(name, s.Key+"/"); ok && route.Server == nil {
			return view.Direct(s.Key, wire.Tool, own)
		}
	}
	if route.Server == nil && route.Choices == nil {
		return view.Guess(wire.Tool, name)
	}
	return route
}

// UsersNamed returns each of the users with this subject or email address, as last seen. issuer can be empty.
func UsersNamed(users []*registry.User, name, issuer string) (found []*registry.User) {
	for _, u := range users {
		if (u.Subject == name || u.Email != "" && strings.EqualFold(u.Email, name)) && (issuer == "" || u.Issuer == issuer) &&
			!slices.ContainsFunc(found, func(later *registry.User) bool { return later.Issuer == u.Issuer && later.Subject == u.Subject }) {
			found = append(found, u)
		}
	}
	return found
}
