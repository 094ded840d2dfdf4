package catalog

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/omni"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// View is the catalog as the caller of one request sees it at one moment.
type View struct {
	// Caller has the roles that Policy gives them.
	Caller *wire.Caller
	Policy *policy.Policy

	memos   *memos
	common  *snapshot
	state   *registry.State
	own     map[string]*Shelf // shown to this caller alone
	req     *wire.Request
	args    wire.Value      // of the call that is being resolved, if one is
	profile *policy.Profile // nil without one, or if the request's is gone

	anyClaims bool
}

// View returns the catalog as it now is for a request, under the blocks and pins of state unless that is nil.
func (c *Catalog) View(req *wire.Request, state *registry.State) *View {
	v := &View{memos: &c.memos, state: state, req: req}
	c.mu.RLock()
	if v.common = c.common; len(c.private) > 0 {
		user := req.Caller.User()
		for _, owner := range [...]wire.Owner{user.Account(), user, req.Owner()} {
			if own := c.private[owner]; v.own == nil {
				v.own = own
			} else if own != nil {
				v.own = maps.Clone(v.own)
				maps.Copy(v.own, own)
			}
		}
	}
	c.mu.RUnlock()
	v.Policy = v.common.policy
	v.Caller, v.profile = v.Policy.Assign(req.Caller), v.Policy.Profile(req.Profile)
	return v
}

func (v *View) memo() *memo {
	key := memoKey{common: v.common, state: v.state, roles: strings.Join(v.Caller.Roles, "\x00"), profile: v.req.Profile}
	if v.req.AllowedTools != nil {
		key.tools = string(wire.Strings(v.req.AllowedTools))
	}
	if v.Policy.Personal(v.Caller.Roles) {
		key.claims = string(v.Caller.Claims.Value()) + string(wire.Strings(v.Caller.Groups))
	}
	for _, server := range slices.Sorted(maps.Keys(v.own)) {
		key.user, key.own = v.Caller.User(), fmt.Sprint(key.own, " ", v.own[server].serial)
	}
	return v.memos.get(key)
}

// visible yields what the caller may use of one server, in order.
func (v *View) visible(shelf *Shelf, kind wire.Kind) iter.Seq[*Item] {
	items := shelf.Items[kind]
	if own := v.own[shelf.Server.Key]; own != nil {
		items = slices.Concat(own.Items[kind], items)
		slices.SortStableFunc(items, compareItems)
		items = slices.CompactFunc(items, func(a, b *Item) bool { return a.Shown == b.Shown })
	} else if shelf.connect != nil && kind == wire.Tool {
		items = []*Item{shelf.connect}
	}
	return func(yield func(*Item) bool) {
		for _, item := range items {
			if v.route(item.Server, kind, item.Name, item).Allowed && !yield(item) {
				return
			}
		}
	}
}

// MetaUnknownTools is where a list of tools has those of allowed_tools that the caller does not have.
const MetaUnknownTools = wire.Product + "/unknownTools"

// List returns the result of a list request, all on one page.
func (v *View) List(kind wire.Kind, modern bool) wire.Result {
	lists := &v.memo().lists[kind]
	cached := &lists[0]
	if modern {
		cached = &lists[1]
	}
	return cached.get(func() wire.Result {
		var values []wire.Value
		own := omni.Names(v.Expose(), kind)
		for _, name := range own {
			values = append(values, omni.Definition(name, v.ToolServers()))
		}
		for _, shelf := range v.common.shelves {
			for item := range v.visible(shelf, kind) {
				if v.listed(item, own) {
					values = append(values, v.present(item, modern))
				}
			}
		}
		fields := wire.Object{wire.Field(wire.Kinds[kind].Field, wire.Array(values))}
		if kind == wire.Tool && v.UnknownTools() != nil {
			fields = fields.With("_meta", wire.Object{wire.Field(MetaUnknownTools, wire.Strings(v.UnknownTools()))}.Value())
		}
		return v.memos.share(wire.NewResult(fields...).Summarized())
	})
}

// Servers returns those of which the caller may use anything.
func (v *View) Servers() []*config.Server {
	return v.memo().servers.get(func() (servers []*config.Server) {
		for _, shelf := range v.common.shelves {
			if v.usesAny(shelf) {
				servers = append(servers, shelf.Server)
			}
		}
		return servers
	})
}

func (v *View) usesAny(shelf *Shelf) bool {
	for kind := range wire.Kinds {
		for range v.visible(shelf, wire.Kind(kind)) {
			return true
		}
	}
	return false
}

// Instructions returns the profile's, or else joins those of the caller's servers, each under its namespace.
func (v *View) Instructions() string {
	return v.memo().instructions.get(func() string {
		var parts []string
		if unknown := v.UnknownTools(); unknown != nil {
			parts = append(parts, "These tools in the URL's allowed_tools do not exist, or the user's roles do not allow them: "+strings.Join(unknown, ", "))
		}
		if v.Expose().Hides() { // the servers' own would fill the context that it spares
			return strings.Join(append(parts, omni.Instructions(v.Expose(), v.profile.Instructions)), "\n\n")
		} else if v.profile != nil && v.profile.Instructions != "" {
			return strings.Join(append(parts, v.profile.Instructions), "\n\n")
		}
		for _, s := range v.Servers() {
			text := v.instructionsOf(s)
			if namespace := *s.Namespace; text != "" && namespace != "" {
				text = "# " + namespace + " (its tools and prompts start with " + namespace + nameSeparator + ")\n\n" + text
			}
			if text != "" {
				parts = append(parts, text)
			}
		}
		return strings.Join(parts, "\n\n")
	})
}

func (v *View) instructionsOf(s *config.Server) string {
	if own := v.own[s.Key]; own != nil && s.Auth.Personal() {
		return strings.TrimSpace(own.instructions())
	}
	return strings.TrimSpace(v.common.byKey[s.Key].instructions())
}

// Entry is something that a list has, with the decision that put it there.
type Entry struct {
	Route
	Shown      string
	Definition wire.Value
}

// Entries returns all that the caller's lists have. With anyClaims the caller stands for a role, whose conditions on claims are left open.
func (v *View) Entries(anyClaims bool) (all []Entry) {
	view := *v
	view.anyClaims = anyClaims
	for kind := range wire.Kinds {
		for _, shelf := range v.common.shelves {
			for item := range view.visible(shelf, wire.Kind(kind)) {
				all = append(all, Entry{view.route(item.Server, item.Kind, item.Name, item), v.shownName(item), v.present(item, true)})
			}
		}
	}
	return all
}
