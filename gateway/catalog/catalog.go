// Package catalog holds what the servers offer under the names that clients see,
// and works out what each caller is shown and where each name leads.
package catalog

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// maxViews bounds the views that are kept for reuse.
const maxViews = 1024

// Catalog is safe for concurrent use.
type Catalog struct {
	*Names
	policy  *policy.Policy
	changed func(wire.Owner)

	mu       sync.RWMutex
	common   *snapshot
	listings map[*config.Server]*wire.Listing
	private  map[wire.Owner]map[*config.Server]*Shelf // what links list beyond common
	views    map[viewKey]*View
}

// snapshot is the common part of the catalog at one moment.
type snapshot struct {
	shelves []*Shelf // of every server, in the order of their namespaces
	// shown finds tools and prompts. It is built on first use, since a start makes many snapshots.
	shown func() [2]map[string]*Item
}

func newSnapshot(shelves []*Shelf) *snapshot {
	return &snapshot{shelves, sync.OnceValue(func() (tables [2]map[string]*Item) {
		for kind := range tables {
			tables[kind] = map[string]*Item{}
			for _, shelf := range slices.Backward(shelves) {
				for _, item := range shelf.Items[kind] {
					tables[kind][item.Shown] = item
				}
			}
		}
		return tables
	})}
}

func (s *snapshot) index(server *config.Server) int {
	i, _ := slices.BinarySearchFunc(s.shelves, *server.Namespace, func(shelf *Shelf, namespace string) int {
		return strings.Compare(*shelf.Server.Namespace, namespace)
	})
	return i
}

type viewKey struct {
	owner wire.Owner // zero unless something is shown to this owner alone
	roles string
}

// New returns an empty catalog. It calls changed after each change, with the owner
// whom it concerns, or the zero Owner for all.
func New(c *config.Config, p *policy.Policy, changed func(wire.Owner)) *Catalog {
	var shelves []*Shelf
	for _, s := range c.SortedServers() {
		shelves = append(shelves, &Shelf{Server: s})
	}
	return &Catalog{
		Names: NewNames(c), policy: p, changed: changed, common: newSnapshot(shelves),
		listings: map[*config.Server]*wire.Listing{}, private: map[wire.Owner]map[*config.Server]*Shelf{}, views: map[viewKey]*View{},
	}
}

// Shelves returns what every server offers to all, in the order of their namespaces.
func (c *Catalog) Shelves() []*Shelf {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.common.shelves
}

// Listed takes what a server lists to owner, or to all if that is zero. A nil listing
// withdraws an owner's. It reports whether the owner has anything that others do not.
// Calls for one server and owner must not overlap.
func (c *Catalog) Listed(s *config.Server, owner wire.Owner, listing *wire.Listing) bool {
	c.mu.RLock()
	base, same := c.common.shelves[c.common.index(s)], c.listings[s].Equal(listing)
	c.mu.RUnlock()
	if owner == (wire.Owner{}) {
		if !same && listing != nil {
			c.setCommon(listing, c.newShelf(s, listing, base), base)
		}
		return false
	}
	var extra *Shelf
	if !same && listing != nil {
		extra = c.newShelf(s, listing, base).beyond(base)
	}
	c.setPrivate(s, owner, extra)
	return extra != nil
}

func (c *Catalog) setCommon(listing *wire.Listing, shelf, before *Shelf) {
	for _, why := range shelf.Withheld {
		if !slices.Contains(before.Withheld, why) {
			slog.Warn("an invalid item is withheld from clients", "server", shelf.Server.Key, "item", why)
		}
	}
	c.mu.Lock()
	shelves := slices.Clone(c.common.shelves)
	shelves[c.common.index(shelf.Server)] = shelf
	c.common, c.listings[shelf.Server] = newSnapshot(shelves), listing
	clear(c.views)
	c.mu.Unlock()
	c.changed(wire.Owner{})
}

func (c *Catalog) setPrivate(s *config.Server, owner wire.Owner, extra *Shelf) {
	c.mu.Lock()
	shelves := c.private[owner]
	switch {
	case extra == nil && shelves[s] == nil:
		c.mu.Unlock()
		return
	case extra != nil && shelves == nil:
		c.private[owner] = map[*config.Server]*Shelf{s: extra}
	case extra != nil:
		shelves[s] = extra
	case len(shelves) == 1:
		delete(c.private, owner)
	default:
		delete(shelves, s)
	}
	maps.DeleteFunc(c.views, func(key viewKey, _ *View) bool { return key.owner.User() == owner.User() })
	c.mu.Unlock()
	c.changed(owner)
}

// View returns the catalog as it now is for one session or user with these roles.
func (c *Catalog) View(owner wire.Owner, roles []string) *View {
	key := viewKey{roles: strings.Join(roles, "\x00")}
	c.mu.RLock()
	key.owner = c.narrowest(owner)
	v := c.views[key]
	c.mu.RUnlock()
	if v != nil {
		return v
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.views) >= maxViews {
		clear(c.views)
	}
	key.owner = c.narrowest(owner)
	if c.views[key] == nil {
		own := map[*config.Server]*Shelf{}
		maps.Copy(own, c.private[key.owner.User()])
		maps.Copy(own, c.private[key.owner])
		c.views[key] = &View{names: c.Names, policy: c.policy, roles: roles, common: c.common, own: own}
	}
	return c.views[key]
}

// narrowest returns the session or else the user that has private items, or zero.
func (c *Catalog) narrowest(owner wire.Owner) wire.Owner {
	for _, o := range [...]wire.Owner{owner, owner.User()} {
		if c.private[o] != nil {
			return o
		}
	}
	return wire.Owner{}
}
