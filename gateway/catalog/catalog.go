// Package catalog holds what the servers offer under the names that clients see,
// and works out what each caller is shown and where each name leads.
package catalog

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Catalog is safe for concurrent use.
type Catalog struct {
	changed func(wire.Owner, *Shelf)
	memos   memos

	// configuring is held for writing while every shelf is made anew, and for reading while one is.
	configuring sync.RWMutex

	mu      sync.RWMutex
	common  *snapshot
	private map[wire.Owner]map[string]*Shelf // what links list beyond common, by server key
}

// snapshot is the common part of the catalog, and the rules for it, at one moment.
type snapshot struct {
	names    *Names
	policy   *policy.Policy
	shelves  []*Shelf // of every server, in the order of their namespaces
	byKey    map[string]*Shelf
	personal []*config.Server // those that each user reaches as themselves
	// shown finds tools and prompts. It is built on first use, since a start makes many snapshots.
	shown func() [2]map[string]*Item
}

func newSnapshot(names *Names, rules *policy.Policy, shelves []*Shelf) *snapshot {
	byKey := make(map[string]*Shelf, len(shelves))
	var personal []*config.Server
	for _, shelf := range shelves {
		if byKey[shelf.Server.Key] = shelf; shelf.Server.Auth.Personal() {
			personal = append(personal, shelf.Server)
		}
	}
	return &snapshot{names, rules, shelves, byKey, personal, sync.OnceValue(func() (tables [2]map[string]*Item) {
		for kind := range tables {
			tables[kind] = map[string]*Item{}
			for _, shelf := range slices.Backward(shelves) {
				for _, item := range shelf.Items[kind] {
					tables[kind][item.Shown] = item
				}
				if shelf.connect != nil && wire.Kind(kind) == wire.Tool {
					tables[kind][shelf.connect.Shown] = shelf.connect
				}
			}
		}
		return tables
	})}
}

// New returns an empty catalog. It calls changed, unless that is nil, after each change: with the owner
// whom it concerns, or the zero Owner for all, and with the shelf that is new, if one is.
func New(c *config.Config, rules *policy.Policy, changed func(wire.Owner, *Shelf)) *Catalog {
	if changed == nil {
		changed = func(wire.Owner, *Shelf) {}
	}
	catalog := &Catalog{changed: func(wire.Owner, *Shelf) {}, common: &snapshot{}, private: map[wire.Owner]map[string]*Shelf{}}
	catalog.Configure(c, rules)
	catalog.changed = changed
	return catalog
}

// Configure shows what the servers have listed by another config. A server that has not changed must be the same object.
func (c *Catalog) Configure(to *config.Config, rules *policy.Policy) {
	c.configuring.Lock()
	defer c.configuring.Unlock()
	names, before := NewNames(to), c.common
	var shelves, fresh []*Shelf
	for _, s := range to.SortedServers() {
		switch shelf := before.byKey[s.Key]; {
		case shelf != nil && shelf.Server == s && names.agree(before.names, s):
			shelves = append(shelves, shelf)
		case shelf == nil || shelf.listing == nil || s.Auth.Personal():
			shelves = append(shelves, names.emptyShelf(s))
		default:
			shelf = names.newShelf(s, shelf.listing, nil)
			shelves, fresh = append(shelves, shelf), append(fresh, shelf)
		}
	}
	common, private := newSnapshot(names, rules, shelves), map[wire.Owner]map[string]*Shelf{}
	var freshPrivate []func()
	for owner, own := range c.private {
		kept := map[string]*Shelf{}
		for key, extra := range own {
			if base := common.byKey[key]; base == before.byKey[key] {
				kept[key] = extra
			} else if base != nil {
				if extra := names.privateShelf(base, extra.listing); extra != nil {
					kept[key], freshPrivate = extra, append(freshPrivate, func() { c.changed(owner, extra) })
				}
			}
		}
		if len(kept) > 0 {
			private[owner] = kept
		}
	}
	c.mu.Lock()
	c.common, c.private = common, private
	c.mu.Unlock()
	c.memos.forget(wire.Owner{})
	for _, shelf := range append(fresh, nil) {
		c.changed(wire.Owner{}, shelf)
	}
	for _, tell := range freshPrivate {
		tell()
	}
}

func (c *Catalog) snapshot() *snapshot {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.common
}

// Names returns the mapping in use.
func (c *Catalog) Names() *Names { return c.snapshot().names }

// Shelves returns what every server offers to all, in the order of their namespaces.
func (c *Catalog) Shelves() []*Shelf { return c.snapshot().shelves }

// HasTool reports whether a server offers a tool to all.
func (c *Catalog) HasTool(server, name string) bool {
	shelf := c.snapshot().byKey[server]
	return shelf != nil && shelf.find(wire.Tool, name) != nil
}

// Listed takes what a server lists to owner, or to all if that is zero. A nil listing
// withdraws an owner's. It reports whether the owner has anything that others do not.
// Calls for one server and owner must not overlap.
func (c *Catalog) Listed(server string, owner wire.Owner, listing *wire.Listing) bool {
	c.configuring.RLock()
	defer c.configuring.RUnlock()
	common := c.snapshot()
	base := common.byKey[server]
	if base == nil {
		return false
	}
	var shelf *Shelf
	if differs := listing != nil && !base.listing.Equal(listing); owner == (wire.Owner{}) {
		if differs && !base.Server.Auth.Personal() { // or else it is the last word of the server before
			c.setCommon(common.names.newShelf(base.Server, listing, base), base)
		}
		return false
	} else if differs {
		shelf = common.names.privateShelf(base, listing)
	}
	c.setPrivate(server, owner, shelf)
	return shelf != nil
}

func (c *Catalog) setCommon(shelf, before *Shelf) {
	for _, why := range shelf.Withheld {
		if !slices.Contains(before.Withheld, why) {
			slog.Warn("an invalid item is withheld from clients", "server", shelf.Server.Key, "item", why)
		}
	}
	c.mu.Lock()
	shelves := slices.Clone(c.common.shelves)
	shelves[slices.Index(shelves, c.common.byKey[shelf.Server.Key])] = shelf
	c.common = newSnapshot(c.common.names, c.common.policy, shelves)
	c.mu.Unlock()
	c.memos.forget(wire.Owner{})
	c.changed(wire.Owner{}, shelf)
}

func (c *Catalog) setPrivate(server string, owner wire.Owner, extra *Shelf) {
	c.mu.Lock()
	if extra == c.private[owner][server] {
		c.mu.Unlock()
		return
	}
	shelves := map[string]*Shelf{} // views may still read the old one
	maps.Copy(shelves, c.private[owner])
	if shelves[server] = extra; extra == nil {
		delete(shelves, server)
	}
	if c.private[owner] = shelves; len(shelves) == 0 {
		delete(c.private, owner)
	}
	c.mu.Unlock()
	c.memos.forget(owner.User())
	c.changed(owner, extra)
}
