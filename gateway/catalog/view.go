package catalog

import (
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// View is the catalog as one caller sees it at one moment. Callers with the same
// roles share one, and with it the work of making its lists.
type View struct {
	names  *Names
	policy *policy.Policy
	roles  []string
	common *snapshot
	own    map[*config.Server]*Shelf // shown to this caller alone

	lists        [len(wire.Kinds)][2]lazy[wire.Result] // legacy, then modern
	servers      lazy[[]*config.Server]
	instructions lazy[string]
}

type lazy[T any] struct {
	once  sync.Once
	value T
}

func (l *lazy[T]) get(compute func() T) T {
	l.once.Do(func() { l.value = compute() })
	return l.value
}

// visible yields what the caller may use of one server, in order.
func (v *View) visible(shelf *Shelf, kind wire.Kind) iter.Seq[*Item] {
	items := shelf.Items[kind]
	if own := v.own[shelf.Server]; own != nil {
		items = slices.Concat(own.Items[kind], items)
		slices.SortStableFunc(items, compareItems)
		items = slices.CompactFunc(items, func(a, b *Item) bool { return a.Shown == b.Shown })
	}
	return func(yield func(*Item) bool) {
		for _, item := range items {
			if v.policy.Decide(v.roles, item.Target()).Allowed && !yield(item) {
				return
			}
		}
	}
}

// List returns the result of a list request, all on one page.
func (v *View) List(kind wire.Kind, modern bool) wire.Result {
	cached := &v.lists[kind][0]
	if modern {
		cached = &v.lists[kind][1]
	}
	return cached.get(func() wire.Result {
		var values []wire.Value
		for _, shelf := range v.common.shelves {
			for item := range v.visible(shelf, kind) {
				if modern {
					values = append(values, item.modern)
				} else {
					values = append(values, item.legacy)
				}
			}
		}
		return wire.NewResult(wire.Field(wire.Kinds[kind].Field, wire.Array(values))).Summarized()
	})
}

// Servers returns those of which the caller may use anything.
func (v *View) Servers() []*config.Server {
	return v.servers.get(func() (servers []*config.Server) {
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

// Instructions joins those of the caller's servers, each under its namespace.
func (v *View) Instructions() string {
	return v.instructions.get(func() string {
		var parts []string
		for _, s := range v.Servers() {
			text := strings.TrimSpace(v.shelf(s).instructions)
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

func (v *View) shelf(s *config.Server) *Shelf { return v.common.shelves[v.common.index(s)] }
