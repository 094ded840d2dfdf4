package admin

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const whoAmI = "console/me"

// Me is the caller, and what they need to set up a client.
type Me struct {
	Issuer       string              `json:"issuer"`
	Subject      string              `json:"subject"`
	Email        string              `json:"email"`
	CredentialID string              `json:"credentialId"`
	Expires      time.Time           `json:"expires,omitzero"`
	Groups       []string            `json:"groups"`
	Roles        []string            `json:"roles"`
	Permissions  []config.Permission `json:"permissions"`
	Approver     bool                `json:"approver"`
	Remark       string              `json:"remark,omitzero"`
	Endpoint     string              `json:"endpoint"`
	Profiles     []string            `json:"profiles"`        // in which they have anything
	Provider     bool                `json:"provider"`        // clients can get a token by signing in
	SignIn       string              `json:"signIn,omitzero"` // where a browser signs in, if the gateway does that itself
	Connects     bool                `json:"connects"`        // a server takes an account that is connected here
	Version      string              `json:"version"`
}

func (a *api) describe(c *call) Me {
	view, settings := a.Gateway.View(c.req), a.Gateway.Config()
	who := view.Caller
	me := Me{
		Issuer: who.Issuer, Subject: who.Subject, Email: who.Email, CredentialID: who.CredentialID, Expires: who.Expires.UTC(), Groups: who.Groups,
		Roles: who.Roles, Permissions: view.Policy.Permissions(who.Roles), Approver: view.Policy.ApprovesAny(who.Roles), Remark: who.Remark,
		Endpoint: a.Front.BaseURL(c.r) + "/mcp", Provider: len(settings.Auth.Providers()) > 0, SignIn: signInURL(settings),
		Connects: slices.ContainsFunc(settings.SortedServers(), func(s *config.Server) bool { return s.Auth.Connects() }), Version: wire.BuildVersion(),
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Profiles)) {
		if len(a.Gateway.View(&wire.Request{Caller: who, Profile: name}).Servers()) > 0 {
			me.Profiles = append(me.Profiles, name)
		}
	}
	return me
}

func (a *api) me(c *call) error {
	return answer(c, gateway.Action{Routine: true}, func(context.Context) (Me, error) { return a.describe(c), nil })
}

// Catalog is what a caller or a role may use.
type Catalog struct {
	Items []Item `json:"items"`
	// Roles and Profiles are all that there are, for a caller who may look at any.
	Roles    []string `json:"roles"`
	Profiles []string `json:"profiles"`
}

// Item is a tool, a prompt, a resource or a template.
type Item struct {
	Kind       string          `json:"kind"`
	Name       string          `json:"name"` // what clients call it
	Server     string          `json:"server"`
	OwnName    string          `json:"ownName"`
	Definition wire.Value      `json:"definition"`
	Approval   config.Approval `json:"approval,omitzero"`
	// Conditional says that the arguments of a call can still have it refused or held.
	Conditional bool   `json:"conditional,omitzero"`
	Rule        string `json:"rule,omitzero"`
}

func (a *api) useProfile(c *call) error {
	if c.req.Profile = c.query.Get("profile"); c.req.Profile != "" && a.Gateway.Config().Profiles[c.req.Profile] == nil {
		name := c.req.Profile
		c.req.Profile = ""
		return notFound("there is no profile %+.100q", name)
	}
	return nil
}

func (a *api) catalog(c *call) error {
	if err := a.useProfile(c); err != nil {
		return err
	}
	insider, role := c.may(config.Administer) || c.may(config.ReadRecords), c.query.Get("role")
	action := gateway.Action{Routine: true}
	if role != "" && !insider {
		action.Needs = readRecords
	}
	return answer(c, action, func(ctx context.Context) (all Catalog, _ error) {
		req, settings := *c.req, a.Gateway.Config()
		if insider {
			all.Roles, all.Profiles = settings.RoleNames(), slices.Sorted(maps.Keys(settings.Profiles))
		}
		if role != "" {
			if err := settings.CheckRoles([]string{role}); err != nil {
				return all, notFound("%v", err)
			}
			req.Caller = &wire.Caller{Carried: []string{role}}
		} else {
			a.Gateway.Gather(ctx, &req)
		}
		for _, e := range a.Gateway.View(&req).Entries(role != "") {
			item := Item{
				Kind: strings.TrimPrefix(wire.Kinds[e.Item.Kind].Noun, "resource "), Name: e.Shown, Server: e.Server.Key, OwnName: e.Name,
				Definition: e.Definition, Approval: e.Approval, Conditional: e.Depends,
			}
			if insider {
				item.Rule = e.Reason
			}
			all.Items = append(all.Items, item)
		}
		return all, nil
	})
}

// Tried is how a call has ended: with what a client would get as its result, or as its error.
type Tried struct {
	Result     wire.Value `json:"result,omitzero"`
	Error      string     `json:"error,omitzero"`
	DurationMs float64    `json:"durationMs"`
}

// try calls a tool as a client does, with the caller's own roles.
func (a *api) try(c *call) error {
	limits := a.Gateway.Config().Limits
	body, err := c.readBody(int64(limits.MessageSize))
	if err == nil {
		err = a.useProfile(c)
	}
	if err != nil {
		return err
	} else if !wire.Value(body).IsValid() {
		return invalid(`the body must be JSON, with no key twice: {"name": "TOOL", "arguments": {…}}`)
	}
	m, refused := wire.ParseClient(slices.Concat([]byte(`{"jsonrpc":"2.0","id":1,"method":"`+wire.CallTool+`","params":`), body, []byte("}")), limits.MessageDepth)
	if refused != nil {
		return invalid("%v", refused)
	} else if len(m.Params.Without("name", "arguments")) > 0 {
		return invalid(`the body takes only "name" and "arguments"`)
	}
	c.req.Method, c.req.Params, c.req.Client.Version, c.recorded = wire.CallTool, m.Params, wire.ModernVersion, true
	result, err := a.Gateway.Handle(c.r.Context(), c.req, wire.NoPeer{})
	tried := Tried{DurationMs: audit.Milliseconds(time.Since(c.req.Began))}
	if err != nil {
		tried.Error = wire.AsError(err).Message
	} else {
		tried.Result = result.Fields.Value()
	}
	write(c.w, http.StatusOK, tried)
	return nil
}
