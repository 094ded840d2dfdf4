package admin

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// The bodies of requests and responses about changed tools.
type (
	// Changes is the tools that wait to be accepted, and the latest that have changed on any server.
	Changes struct {
		Withheld []Withheld `json:"withheld"`
		Recent   []Change   `json:"recent"`
	}
	// Withheld is those of one server. Its digest stands for all of them.
	Withheld struct {
		Server string   `json:"server"`
		Digest string   `json:"digest"`
		Tools  []Change `json:"tools"`
	}
	// Change is one definition. Its digest stands for all that are withheld under its name.
	Change struct {
		Server string    `json:"server"`
		Tool   string    `json:"tool"`
		Time   time.Time `json:"time"`
		What   string    `json:"what"`
		Diff   string    `json:"diff"`
		Digest string    `json:"digest,omitzero"`
	}
	// Acceptance accepts a server's withheld tools, or those named, if they still have a digest.
	Acceptance struct {
		Server string   `json:"server"`
		Tools  []string `json:"tools"`
		Digest string   `json:"digest"`
	}
	// Accepted is the definitions that an Acceptance is about.
	Accepted struct {
		Accepted []Definition `json:"accepted"`
	}
	// Definition is one version of a tool.
	Definition struct {
		Tool   string `json:"tool"`
		Digest string `json:"digest"`
	}
)

// Named returns the changes to these tools, or with no names all.
func Named(changes []registry.Change, names []string) []registry.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c registry.Change) bool { return len(names) > 0 && !slices.Contains(names, c.Name()) })
}

// Accepting returns what an acceptance is about, and what carries it out. With no digest it is about the tools as they are now.
func (d *Desk) Accepting(ctx context.Context, a Acceptance) (all Accepted, accept func(context.Context) error, _ error) {
	pending, err := d.Pending(ctx, a.Server)
	if err != nil {
		return all, nil, err
	}
	pending = Named(pending, a.Tools)
	for _, name := range a.Tools {
		if !slices.ContainsFunc(pending, func(c registry.Change) bool { return c.Name() == name }) {
			return all, nil, notFound("server %s has no withheld tool %+q", a.Server, name)
		}
	}
	if len(pending) == 0 {
		return all, nil, notFound("server %s has no withheld tool", a.Server)
	}
	for _, c := range pending {
		all.Accepted = append(all.Accepted, Definition{c.Name(), c.After.Digest})
	}
	digest := cmp.Or(a.Digest, registry.DigestOf(pending))
	return all, func(ctx context.Context) error {
		return d.Accept(ctx, a.Server, func(now []registry.Change) ([]registry.Change, error) {
			if now = Named(now, a.Tools); registry.DigestOf(now) != digest || registry.DigestOf(pending) != digest {
				return nil, wire.Errorf(wire.CodeConflict, "these are not the definitions that the digest stands for, so none is accepted: look at them again")
			}
			return now, nil
		})
	}, nil
}

func (a *api) accept(c *call) error {
	order, err := read[Acceptance](c, administer)
	if err != nil {
		return err
	} else if order.Digest == "" {
		return invalid("the digest must say which definitions you have seen")
	}
	all, accept, err := a.desk().Accepting(c.r.Context(), order)
	if err != nil {
		return err
	}
	return change(c, gateway.Action{Server: order.Server, Details: details(all)}, func(ctx context.Context) (Accepted, error) { return all, accept(ctx) })
}

func (a *api) changes(c *call) error {
	return answer(c, gateway.Action{Needs: administer, Routine: true}, func(ctx context.Context) (all Changes, err error) {
		for _, server := range a.Gateway.Config().SortedServers() {
			if !server.Pin {
				continue
			}
			pending, err := a.desk().Pending(ctx, server.Key)
			if err != nil {
				return all, err
			} else if len(pending) > 0 {
				all.Withheld = append(all.Withheld, withheld(server.Key, pending))
			}
		}
		all.Recent, err = recentChanges(ctx, a.store())
		return all, err
	})
}

func withheld(server string, pending []registry.Change) Withheld {
	w, byName := Withheld{Server: server, Digest: registry.DigestOf(pending)}, map[string][]registry.Change{}
	for _, c := range pending {
		byName[c.Name()] = append(byName[c.Name()], c)
	}
	for _, c := range pending {
		w.Tools = append(w.Tools, Change{server, c.Name(), c.After.Seen, "the tool is " + c.Kind(), c.Diff(), registry.DigestOf(byName[c.Name()])})
	}
	return w
}

func recentChanges(ctx context.Context, store *audit.Store) (all []Change, _ error) {
	const shown = 50
	page, err := store.Page(ctx, audit.Filter{NewestFirst: true, Equal: map[audit.Field]string{audit.FieldMethod: gateway.ToolChanged, audit.FieldOutcome: string(wire.OutcomeOK)}}, shown)
	for _, r := range page.Records {
		var arguments struct {
			Diff []string `json:"diff"`
		}
		if r.Issuer == config.OwnIssuer && r.Subject == "" && json.Unmarshal(r.Arguments, &arguments) == nil {
			all = append(all, Change{Server: r.Server, Tool: r.Name, Time: r.Time, What: r.Reason, Diff: strings.Join(arguments.Diff, "\n")})
		}
	}
	return all, err
}
