package catalog

import (
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Route is where a name or URI leads, and whether the caller may go there.
type Route struct {
	Server *config.Server // nil if it leads nowhere
	Name   string         // the server's own name or URI
	Item   *Item          // nil for a resource that is not listed
	Query  policy.Query
	policy.Decision
	// Refusal is what to tell a caller who may know that it is there. If it is empty, they must not.
	Refusal string
	// Choices holds the full names that a bare one could mean, if there are several.
	Choices []string
}

// Resolve finds what a client means. What the caller may not use is passed over as
// if it were not there, and is returned, denied, only if nothing else is meant.
func (v *View) Resolve(kind wire.Kind, shown string) Route {
	var route Route
	if item := v.renamed(kind, shown); item != nil {
		return v.route(item.Server, kind, item.Name, item)
	} else if !kind.HasURI() {
		if item := v.byShown(kind, shown); item != nil {
			route = v.route(item.Server, kind, item.Name, item)
		}
	} else if s, uri, ok := v.common.names.Locate(shown); ok {
		return v.route(s, kind, uri, nil)
	} else if root := v.common.names.servers[""]; root != nil {
		route = v.route(root, kind, shown, v.find(root.Key, kind, shown))
	}
	// A name in one server's namespace must not lead to another server that lists it.
	if (route.Allowed || route.Refusal != "") && route.Item != nil || v.Guess(kind, shown).Server != nil {
		return route
	}

	var allowed []Route
	for _, shelf := range v.common.shelves {
		if item := v.find(shelf.Server.Key, kind, shown); item != nil {
			if bare := v.route(shelf.Server, kind, shown, item); bare.Allowed {
				allowed = append(allowed, bare)
			} else if route.Server == nil || !route.Allowed && route.Refusal == "" && bare.Refusal != "" {
				route = bare
			}
		}
	}
	switch {
	case len(allowed) == 1:
		return allowed[0]
	case len(allowed) == 0 || route.Allowed:
		return route
	}
	route = Route{}
	for _, bare := range allowed {
		if kind.HasURI() {
			route.Choices = append(route.Choices, v.common.names.URI(bare.Server, shown))
		} else {
			route.Choices = append(route.Choices, v.shownName(bare.Item))
		}
	}
	return route
}

// Direct returns the route to an item by its server's key and its own name, listed or not.
func (v *View) Direct(server string, kind wire.Kind, name string) Route {
	shelf := v.common.byKey[server]
	if shelf == nil {
		return Route{Reason: "there is no such server"}
	} else if kind.HasURI() {
		return v.route(shelf.Server, kind, name, nil)
	}
	return v.route(shelf.Server, kind, name, v.find(server, kind, name))
}

// Guess returns where the name of a tool or prompt would lead if its server had listed it.
// No request is sent by it.
func (v *View) Guess(kind wire.Kind, shown string) Route {
	namespace, name, found := strings.Cut(shown, nameSeparator)
	if s := v.common.names.servers[namespace]; found && namespace != "" && s != nil && !kind.HasURI() {
		return v.route(s, kind, name, nil)
	}
	return Route{}
}

// route decides as for a list: by roles, then by what narrows them, then by blocks and pins.
func (v *View) route(s *config.Server, kind wire.Kind, name string, item *Item) Route {
	r := Route{Server: s, Name: name, Item: item, Query: policy.Query{Target: policy.Target{Server: s.Key, Kind: kind, Name: name}, Caller: v.Caller, AnyClaims: v.anyClaims}}
	if item != nil {
		r.Query.Annotations = item.annotations
	}
	v.decide(&r)
	return r
}

// Recorded decides a call of which there is only an audit record. arguments is nil if they are not known.
func (v *View) Recorded(server string, kind wire.Kind, name string, arguments wire.Value) Route {
	r := v.Direct(server, kind, name)
	switch r.Query.Args, r.Query.Recorded, r.Query.Undescribed = arguments, true, kind == wire.Tool && r.Item == nil; {
	case r.Server == nil:
	case kind == wire.Tool && !v.common.byKey[server].offers(name):
		r.Decision = policy.Decision{Reason: LeftOutByServer}
	default:
		v.decide(&r)
	}
	return r
}

// Review decides anew a call that has begun, by the definition that its tool had then.
func (v *View) Review(r Route) policy.Decision {
	if shelf := v.common.byKey[r.Server.Key]; shelf != nil && r.Query.Kind == wire.Tool && !shelf.offers(r.Name) {
		return policy.Decision{Reason: LeftOutByServer}
	}
	unpinned := *r.Server
	r.Server, unpinned.Pin, r.Query.Caller = &unpinned, false, v.Caller
	v.decide(&r)
	return r.Decision
}

func (v *View) decide(r *Route) {
	s, kind, name, item := r.Server, r.Query.Kind, r.Name, r.Item
	if item != nil && item.Connects {
		r.Decision = v.decideConnect(r)
		return
	}
	if r.Decision = (policy.Decision{}); v.args != nil { // most calls are allowed, and then so listed
		r.Query.Args = v.args
		r.Decision = v.Policy.Decide(&r.Query)
		r.Query.Args = nil
	}
	if !r.Allowed {
		if r.Decision = v.Policy.Decide(&r.Query); !r.Allowed {
			return
		}
	}
	if why := v.leftOut(r); why != "" {
		r.Decision = policy.Decision{Reason: why}
	} else if v.state == nil {
		return
	} else if block := v.state.ItemBlock(s.Key, *s.Namespace, kind, name); block != nil {
		r.Decision, r.Refusal = policy.Decision{Denied: true, Reason: block.Why()}, "an administrator has blocked the "+string(block.Kind)
		if !block.Until.IsZero() {
			r.Refusal += " until " + block.Until.UTC().Format(time.RFC3339)
		}
	} else if s.Pin && kind == wire.Tool && item != nil && !v.state.Accepted(s.Key, item.Digest()) {
		r.Decision = policy.Decision{Denied: true, Reason: "the server is pinned, and this definition of the tool is not accepted"}
		r.Refusal = "the tool is new or has changed, and is withheld until an administrator accepts it"
	}
}

// ObjectOf returns the arguments of a request as conditions get them.
func ObjectOf(arguments wire.Value) wire.Value {
	if arguments.Kind() != '{' {
		return policy.NoArgs
	}
	return arguments
}

// ResolveCall is Resolve and then With, in less time.
func (v *View) ResolveCall(kind wire.Kind, shown string, arguments wire.Value) Route {
	call := *v
	call.args = ObjectOf(arguments)
	return v.With(call.Resolve(kind, shown), arguments)
}

// With decides a call of what a list would show, by its arguments.
func (v *View) With(r Route, arguments wire.Value) Route {
	if r.Query.Args = ObjectOf(arguments); r.Allowed && r.Depends {
		if r.Decision = v.Policy.Decide(&r.Query); !r.Allowed {
			r.Refusal = "your roles do not allow it with these arguments"
		}
	}
	return r
}

func (v *View) byShown(kind wire.Kind, shown string) *Item {
	for _, shelf := range v.own {
		if i, found := slices.BinarySearchFunc(shelf.Items[kind], &Item{Shown: shown}, compareItems); found {
			return shelf.Items[kind][i]
		}
	}
	return v.common.shown()[kind][shown]
}

// find returns a server's item by the server's own name or URI.
func (v *View) find(server string, kind wire.Kind, name string) *Item {
	if own := v.own[server]; own != nil {
		if item := own.find(kind, name); item != nil {
			return item
		}
	}
	return v.common.byKey[server].find(kind, name)
}
