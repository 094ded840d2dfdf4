package catalog

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/omni"
	"github.com/mcpgateway/mcp-gateway/internal/search"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Expose returns how the request's profile offers its tools.
func (v *View) Expose() config.Expose {
	if v.profile == nil {
		return config.ExposeAll
	}
	return v.profile.Expose
}

// listed reports whether a list has an item that the caller may use. own names what the profile lists of itself.
func (v *View) listed(item *Item, own []string) bool {
	if own == nil {
		return true
	}
	return !slices.Contains(own, v.shownName(item)) && (item.Kind != wire.Tool || v.profile.Lists(item.Target()))
}

// forModel yields the tools of a server that a model can be told of.
func (v *View) forModel(shelf *Shelf) iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		for item := range v.visible(shelf, wire.Tool) {
			if !item.appOnly && !yield(item) {
				return
			}
		}
	}
}

// ResolveForModel is [View.Resolve] for one of those.
func (v *View) ResolveForModel(shown string) Route {
	r := v.Resolve(wire.Tool, shown)
	if r.Item != nil && r.Item.appOnly {
		r.Decision, r.Refusal = policy.Decision{Reason: "the tool is for its MCP App alone"}, ""
	}
	return r
}

// Schema returns that of a tool's arguments.
func (i *Item) Schema() *omni.Schema {
	return i.schema.get(func() *omni.Schema { return omni.NewSchema(wire.Lookup(i.source, []string{"inputSchema"})) })
}

// ReadOnly reports whether a tool is marked so.
func (i *Item) ReadOnly() bool { return i.annotations.True("readOnlyHint") }

// document returns a tool as it is searched.
func (i *Item) document(override config.Override) search.Document {
	tool, _ := wire.ParseObject(i.source)
	title := cmp.Or(override.Name, i.Name)
	text := strings.Join([]string{i.Server.Key, cmp.Or(tool.Text("title"), i.annotations.Text("title")), cmp.Or(override.Description, tool.Text("description"))}, "\n")
	if namespace := *i.Server.Namespace; !strings.EqualFold(namespace, i.Server.Key) {
		text = namespace + " " + text
	}
	var details strings.Builder
	describeParameters(&details, tool.Child("inputSchema"), 3)
	return search.Document{Title: title, Text: text, Details: details.String()}
}

// describeParameters writes the names, descriptions and choices in a schema, down to a depth.
func describeParameters(to *strings.Builder, schema wire.Object, depth int) {
	for _, property := range schema.Child("properties") {
		parameter, _ := wire.ParseObject(property.Value)
		to.WriteString(property.Name + " " + parameter.Text("description") + " " + string(parameter.Get("enum")) + "\n")
		if depth > 1 {
			describeParameters(to, parameter, depth-1)
			describeParameters(to, parameter.Child("items"), depth-1)
		}
	}
}

// Index returns that of the shelf's tools.
func (s *Shelf) Index() *search.Segment {
	return s.index.get(func() *search.Segment {
		tools := s.Items[wire.Tool]
		return search.NewSegment(len(tools), func(i int) search.Document { return tools[i].document(config.Override{}) })
	})
}

// finder is the tools that a caller can find. Shelves' indexes are shared by all callers, and only masked for each.
type finder struct {
	corpus *search.Corpus
	tools  [][]*Item // of each of its parts
}

func (v *View) newFinder() (f finder) {
	var parts []search.Part
	var others []*Item // that no shelf's index has as this caller sees them
	for _, common := range v.common.shelves {
		shelves, masks := []*Shelf{common, v.own[common.Server.Key]}, make([][]bool, 2)
	tools:
		for item := range v.forModel(common) {
			for n, shelf := range shelves {
				if shelf != nil && shelf.byName[wire.Tool][item.Name] == item && v.override(item) == (config.Override{}) {
					if masks[n] == nil {
						masks[n] = make([]bool, len(shelf.Items[wire.Tool]))
					}
					i, _ := slices.BinarySearchFunc(shelf.Items[wire.Tool], item, compareItems)
					masks[n][i] = true
					continue tools
				}
			}
			others = append(others, item)
		}
		for n, mask := range masks {
			if mask != nil {
				parts, f.tools = append(parts, search.Part{Segment: shelves[n].Index(), Shown: mask}), append(f.tools, shelves[n].Items[wire.Tool])
			}
		}
	}
	if others != nil {
		documents := make([]search.Document, len(others))
		for i, item := range others {
			documents[i] = item.document(v.override(item))
		}
		segment := search.NewSegment(len(others), func(i int) search.Document { return documents[i] })
		parts, f.tools = append(parts, search.Part{Segment: segment, Shown: slices.Repeat([]bool{true}, len(others))}), append(f.tools, others)
	}
	const perOther, perShelf = 4 << 10, 256 // in bytes, roughly
	size := len(others) * perOther
	for _, p := range parts {
		size += perShelf + len(p.Shown)
	}
	v.memos.charge(size)
	f.corpus = search.NewCorpus(parts)
	return f
}

// Find returns the caller's tools that fit a request best. embedder may be nil.
func (v *View) Find(ctx context.Context, embedder *search.Embedder, request string, limit int) (found []omni.Tool) {
	f := v.memo().finder.get(v.newFinder)
	var items []*Item
	// Words alone cannot tell get_user from user_get.
	if r := v.ResolveForModel(strings.TrimSpace(request)); r.Allowed && r.Item != nil {
		items = append(items, r.Item)
	}
	for _, n := range embedder.Search(ctx, f.corpus, request, limit) {
		part := 0
		for ; n >= len(f.tools[part]); part++ {
			n -= len(f.tools[part])
		}
		if item := f.tools[part][n]; !slices.Contains(items, item) && len(items) < limit {
			items = append(items, item)
		}
	}
	for _, item := range items {
		found = append(found, v.Tool(item))
	}
	return found
}

// Tool returns one as the caller's list would have it.
func (v *View) Tool(item *Item) omni.Tool {
	definition, _ := wire.ParseObject(v.present(item, true))
	return omni.Tool{Object: definition}
}

// ToolServers returns those of which the caller may use tools.
func (v *View) ToolServers() []omni.Server {
	return v.memo().toolServers.get(func() (servers []omni.Server) {
		for _, shelf := range v.common.shelves {
			s := omni.Server{Name: cmp.Or(*shelf.Server.Namespace, shelf.Server.Key), Instructions: v.instructionsOf(shelf.Server)}
			for item := range v.forModel(shelf) {
				if s.Count++; len(s.Tools) < omni.HintedTools {
					s.Tools = append(s.Tools, v.shownName(item))
				}
			}
			if s.Count > 0 {
				servers = append(servers, s)
			}
		}
		return servers
	})
}
