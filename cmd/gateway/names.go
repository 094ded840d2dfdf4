package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// blocked returns what a command's two arguments name, and why that may not be what is meant.
func (d *desk) blocked(cmd *cobra.Command, args []string, issuer string) (what registry.Blocked, doubt string, err error) {
	what.Kind, what.Name = registry.BlockKind(args[0]), strings.TrimSpace(args[1])
	switch {
	case issuer != "" && what.Kind != registry.UserBlock:
		err = errors.New("--issuer is for a user")
	case what.Kind == registry.ServerBlock:
		what.Server, err = serverNamed(d.config, what.Name)
		return registry.Blocked{Kind: what.Kind, Server: what.Server}, "", err
	case what.Kind == registry.ToolBlock:
		what.Server, what.Name, doubt, err = d.toolNamed(cmd.Context(), what.Name)
	case what.Kind == registry.UserBlock:
		what.Issuer, what.Name, doubt, err = d.userNamed(cmd.Context(), issuer, what.Name)
	case what.Kind == registry.TokenBlock:
		if what.Name == "-" {
			text, failed := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 1<<20))
			what.Name, err = strings.TrimSpace(string(text)), failed
		}
		if err == nil {
			what.Name, doubt, err = d.credentialNamed(cmd.Context(), what.Name)
		}
	default:
		err = fmt.Errorf("cannot block a %+q: %s", args[0], config.Suggest(args[0], []string{"server", "tool", "user", "token"}))
	}
	if err == nil && what.Name == "" {
		err = fmt.Errorf("the %s has no name", what.Kind)
	}
	return what, doubt, err
}

// userNamed takes a user as they are seen, or as members has them.
func (d *desk) userNamed(ctx context.Context, issuer, name string) (_, _, doubt string, err error) {
	if seen, _ := d.usersNamed(ctx, name, ""); seen == nil { // the block fails too if this does
		prefix, rest, _ := strings.Cut(name, "/")
		if before, after, found := strings.Cut(name, "/user:"); found {
			prefix, rest = before, after
		}
		if _, unknown := d.config.Auth.IssuerNamed(prefix); unknown == nil && rest != "" && issuer == "" {
			issuer, name = prefix, rest
		}
		if name = strings.TrimPrefix(name, "user:"); strings.HasPrefix(name, "group:") || strings.Contains(name, "*") {
			return "", "", "", errors.New("a block is on one user, and takes no group or pattern: for those, give a role a deny rule")
		}
	}
	if issuer != "" {
		issuer, err = d.config.Auth.IssuerNamed(issuer)
	}
	users, _ := d.usersNamed(ctx, name, issuer)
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

var credential = regexp.MustCompile(registry.KeyPrefix + `\w+|eyJ[\w.=-]+`)

// credentialNamed returns the id of the token or key in text, whatever surrounds it, or else text as an id.
func (d *desk) credentialNamed(ctx context.Context, text string) (id, doubt string, _ error) {
	found := credential.FindString(text)
	if id, whole := auth.CredentialID(found); whole {
		return id, "", nil
	} else if found != "" || len(text) > 200 || strings.ContainsFunc(text, unicode.IsSpace) {
		return "", "", errors.New("that is neither a whole token or key nor the id of one")
	}
	keys, _ := d.Keys(ctx) // the block fails too if these do
	users, _ := d.Users(ctx)
	if i := slices.IndexFunc(keys, func(k *registry.Key) bool { return k.ID == text || strings.HasSuffix(k.ID, "-"+text) }); i >= 0 {
		return keys[i].ID, "", nil
	} else if !slices.ContainsFunc(users, func(u *registry.User) bool { return u.CredentialID == text }) {
		doubt = "that is not the id of a key or of anyone's latest token: compare it with credentialId in the audit log"
	}
	return text, doubt, nil
}

// serverNamed returns the key of the server with this key or namespace.
func serverNamed(c *config.Config, name string) (string, error) {
	keys := slices.AppendSeq(slices.Clone(c.Disabled), maps.Keys(c.Servers))
	if slices.Sort(keys); slices.Contains(keys, name) {
		return name, nil
	}
	for key, s := range c.Servers {
		if *s.Namespace == name && name != "" {
			return key, nil
		}
	}
	return "", fmt.Errorf("there is no server %+q: %s", name, config.Suggest(name, keys))
}

// toolNamed returns the tool that is called so by clients, or by SERVER/NAME.
func (d *desk) toolNamed(ctx context.Context, name string) (server, tool, doubt string, _ error) {
	shelves, err := d.catalog(ctx, d.config)
	if err != nil {
		return "", "", "", err
	}
	view := shelves.View(&wire.Request{Caller: &wire.Caller{Carried: []string{config.AdminRole}}}, nil)
	route := resolveTool(d.config, view, name)
	for _, profile := range slices.Sorted(maps.Keys(d.config.Profiles)) {
		if t := view.Policy.Profile(profile).Renamed[name]; t != nil && route.Server == nil && route.Choices == nil {
			route = view.Direct(t.Server, wire.Tool, t.Name)
		}
	}
	switch {
	case route.Item == nil && strings.Contains(name, "*"):
		return "", "", "", errors.New("a block is on one tool, and takes no pattern: block its server, or add a deny rule")
	case route.Choices != nil:
		return "", "", "", fmt.Errorf("several servers have the tool %+q: name one of %s", name, strings.Join(route.Choices, ", "))
	case route.Server == nil:
		return "", "", "", fmt.Errorf("no server has listed a tool %+q: name it as clients see it, or as SERVER/NAME", name)
	case route.Item == nil:
		doubt = "the server has not listed such a tool"
	}
	return route.Server.Key, route.Name, doubt, nil
}
