package catalog

import (
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Route is where a name or URI leads, and whether the caller may go there.
type Route struct {
	Server *config.Server // nil if it leads nowhere
	Name   string         // the server's own name or URI
	Item   *Item          // nil for a resource that is not listed
	policy.Decision
	// Choices holds the full names that a bare one could mean, if there are several.
	Choices []string
}

// Resolve finds what a client means. What the caller may not use is passed over as
// if it were not there, and is returned, denied, only if nothing else is meant.
func (v *View) Resolve(kind wire.Kind, shown string) Route {
	var route Route
	if !kind.HasURI() {
		if item := v.byShown(kind, shown); item != nil {
			route = v.route(item.Server, kind, item.Name, item)
		}
	} else if s, uri, ok := v.names.Locate(shown); ok {
		return v.route(s, kind, uri, nil)
	} else if root := v.names.servers[""]; root != nil {
		route = v.route(root, kind, shown, v.find(root, kind, shown))
	}
	// A name in one server's namespace must not lead to another server that lists it.
	if route.Allowed && route.Item != nil || v.Guess(kind, shown).Server != nil {
		return route
	}

	var allowed []Route
	for _, shelf := range v.common.shelves {
		if item := v.find(shelf.Server, kind, shown); item != nil {
			if bare := v.route(shelf.Server, kind, shown, item); bare.Allowed {
				allowed = append(allowed, bare)
			} else if route.Server == nil {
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
			route.Choices = append(route.Choices, v.names.URI(bare.Server, shown))
		} else {
			route.Choices = append(route.Choices, bare.Item.Shown)
		}
	}
	return route
}

// Tool returns the route to a server's tool by its own name, listed or not.
func (v *View) Tool(s *config.Server, name string) Route {
	return v.route(s, wire.Tool, name, v.find(s, wire.Tool, name))
}

// Guess returns where the name of a tool or prompt would lead if its server had listed it.
// No request is sent by it.
func (v *View) Guess(kind wire.Kind, shown string) Route {
	namespace, name, found := strings.Cut(shown, nameSeparator)
	if s := v.names.servers[namespace]; found && namespace != "" && s != nil && !kind.HasURI() {
		return v.route(s, kind, name, nil)
	}
	return Route{}
}

func (v *View) route(s *config.Server, kind wire.Kind, name string, item *Item) Route {
	target := policy.Target{Server: s.Key, Kind: kind, Name: name, ReadOnly: item != nil && item.readOnly}
	return Route{Server: s, Name: name, Item: item, Decision: v.policy.Decide(v.roles, target)}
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
func (v *View) find(s *config.Server, kind wire.Kind, name string) *Item {
	if own := v.own[s]; own != nil {
		if item := own.find(kind, name); item != nil {
			return item
		}
	}
	return v.shelf(s).find(kind, name)
}
