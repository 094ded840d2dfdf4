package catalog

import (
	"cmp"
	"slices"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/omni"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// NotInProfile starts the reason for leaving out what roles allow and a profile does not have.
const NotInProfile = "it is not in the profile "

// leftOut says why the request's profile or its allowed_tools leave a route out, if they do.
func (v *View) leftOut(r *Route) string {
	if v.req.Profile != "" && (v.profile == nil || !v.profile.Covers(&r.Query)) {
		return NotInProfile + v.req.Profile
	} else if r.Query.Kind != wire.Tool || r.Item == nil {
		return ""
	}
	shown := v.shownName(r.Item)
	if v.profile != nil && shown != v.override(r.Item).Name && v.profile.Renamed[shown] != nil {
		return NotInProfile + v.req.Profile + ", which gives its name to another tool"
	}
	if v.req.AllowedTools != nil && !v.askedFor(shown) && !v.askedFor(r.Item.Shown) && !v.askedFor(r.Name) {
		return "it is not among the client's allowed_tools"
	}
	return ""
}

func (v *View) askedFor(name string) bool {
	_, found := slices.BinarySearch(v.req.AllowedTools, name)
	return found
}

// UnknownTools returns the names in the request's allowed_tools that lead to no tool of the caller's.
func (v *View) UnknownTools() []string {
	if v.req.AllowedTools == nil {
		return nil
	}
	return v.memo().unknownTools.get(func() (unknown []string) {
		known := map[string]bool{}
		for _, name := range omni.Names(v.Expose(), wire.Tool) {
			known[name] = true
		}
		for _, shelf := range v.common.shelves {
			for item := range v.visible(shelf, wire.Tool) {
				known[item.Name], known[item.Shown], known[v.shownName(item)] = true, true, true
			}
		}
		for _, name := range v.req.AllowedTools {
			if !known[name] {
				unknown = append(unknown, name)
			}
		}
		return unknown
	})
}

func (v *View) override(item *Item) config.Override {
	if v.profile == nil || item.Kind != wire.Tool {
		return config.Override{}
	}
	return v.profile.Overrides[item.Server.Key][item.Name]
}

func (v *View) shownName(item *Item) string { return cmp.Or(v.override(item).Name, item.Shown) }

// present returns an item as this view's client gets it.
func (v *View) present(item *Item, modern bool) wire.Value {
	value, override := item.legacy, v.override(item)
	if modern {
		value = item.modern
	}
	if override == (config.Override{}) {
		return value
	}
	tool, _ := wire.ParseObject(value)
	if tool = tool.With("name", wire.Quote(v.shownName(item))); override.Description != "" {
		tool = tool.With("description", wire.Quote(override.Description))
	}
	return tool.Value()
}

// renamed returns the tool that the profile calls so, or nil.
func (v *View) renamed(kind wire.Kind, shown string) *Item {
	if v.profile == nil || kind != wire.Tool {
		return nil
	}
	if t := v.profile.Renamed[shown]; t != nil && v.common.byKey[t.Server] != nil {
		return v.find(t.Server, kind, t.Name)
	}
	return nil
}
