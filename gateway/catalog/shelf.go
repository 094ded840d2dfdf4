package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/search"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Shelf is what one server offers, which never changes.
type Shelf struct {
	Server *config.Server
	// Items holds each kind in the order of its shown names.
	Items [len(wire.Kinds)][]*Item
	// Withheld says which items no client is shown, and why.
	Withheld []string
	// Unmatched holds the patterns of includeTools and excludeTools that match nothing.
	Unmatched []string

	listing *wire.Listing // that it is made from; nil until the server has listed
	index   lazy[*search.Segment]
	serial  int64 // tells a private one from every other
	byName  [len(wire.Kinds)]map[string]*Item

	// For a server that each user reaches as themselves, the common shelf has only these.
	connect *Item // nil if there is nothing to connect
	alike   struct {
		sync.Mutex
		shelves []*Shelf
	}
}

// newShelf prepares a listing. What earlier has unchanged is taken from there.
func (n *Names) newShelf(s *config.Server, listing *wire.Listing, earlier *Shelf) *Shelf {
	shelf := &Shelf{Server: s, listing: listing}
	offered := policy.Selection(s.IncludeTools, s.ExcludeTools)
	shelf.Unmatched = slices.Concat(s.IncludeTools, s.ExcludeTools)
	for k, sources := range listing.Items {
		kind := wire.Kind(k)
		byName, shown := make(map[string]*Item, len(sources)), make(map[string]bool, len(sources))
		for _, source := range sources {
			item, err := earlier.same(kind, source), error(nil)
			if item == nil {
				item, err = n.newItem(s, kind, source)
			}
			if kind == wire.Tool {
				shelf.Unmatched = slices.DeleteFunc(shelf.Unmatched, func(pattern string) bool { return policy.Match(pattern, item.Name) })
			}
			switch twin := byName[item.Name]; {
			case kind == wire.Tool && !offered(item.Name), twin != nil && bytes.Equal(twin.source, source):
				continue
			case err == nil && shown[item.Shown]:
				err = errors.New("another has the same name")
			}
			if err != nil {
				shelf.Withheld = append(shelf.Withheld, fmt.Sprintf("%s %.100q: %v", wire.Kinds[kind].Noun, item.Name, err))
				continue
			}
			byName[item.Name], shown[item.Shown] = item, true
			shelf.Items[kind] = append(shelf.Items[kind], item)
		}
		shelf.byName[kind] = byName
		slices.SortFunc(shelf.Items[kind], compareItems)
	}
	return shelf
}

func compareItems(a, b *Item) int { return strings.Compare(a.Shown, b.Shown) }

// same returns the shelf's item that was made from these very bytes, or nil.
func (s *Shelf) same(kind wire.Kind, source wire.Value) *Item {
	if s == nil {
		return nil
	}
	name, _ := wire.Unquote(wire.Lookup(source, []string{wire.Kinds[kind].Key}))
	if item := s.byName[kind][name]; item != nil && bytes.Equal(item.source, source) {
		return item
	}
	return nil
}

var serials atomic.Int64

// beyond returns the items that base does not have, or nil if there are none.
func (s *Shelf) beyond(base *Shelf) *Shelf {
	extra, found := &Shelf{Server: s.Server, listing: s.listing, serial: serials.Add(1)}, false
	for kind, items := range s.Items {
		extra.byName[kind] = map[string]*Item{}
		for _, item := range items {
			if base.byName[kind][item.Name] != item {
				extra.Items[kind], extra.byName[kind][item.Name], found = append(extra.Items[kind], item), item, true
			}
		}
	}
	if !found {
		return nil
	}
	return extra
}

// find returns the item with the server's own name or URI, or else a template for it.
func (s *Shelf) find(kind wire.Kind, name string) *Item {
	if item := s.byName[kind][name]; item != nil || kind != wire.Resource {
		return item
	}
	for _, template := range s.Items[wire.Template] {
		if template.matches(name) {
			return template
		}
	}
	return nil
}

// LeftOutByServer is the reason for refusing a tool that the config of its server does not offer.
const LeftOutByServer = "includeTools or excludeTools leaves it out"

func (s *Shelf) offers(tool string) bool {
	return s.byName[wire.Tool][tool] != nil || policy.Selection(s.Server.IncludeTools, s.Server.ExcludeTools)(tool)
}

func (s *Shelf) instructions() string {
	if s.listing == nil {
		return ""
	}
	return s.listing.Instructions
}
