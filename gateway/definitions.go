package gateway

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// ToolChanged is the method in the audit record of a changed definition.
const ToolChanged = "tools/changed"

// maxUnseen bounds the listings that wait for the database. Past it each server keeps only its latest.
const maxUnseen = 1000

// unseen holds the listings that the registry has not compared with the ones before.
type unseen struct {
	more wire.Signal

	mu    sync.Mutex
	queue []listed
}

type listed struct {
	owner wire.Owner
	shelf *catalog.Shelf
	at    time.Time
}

// catalogChanged tells those whom a change concerns, and has it recorded.
func (g *Gateway) catalogChanged(owner wire.Owner, shelf *catalog.Shelf) {
	if owner == owner.Account() {
		owner = owner.User()
	}
	g.hub.wake(owner)
	// What a server shows to one user may be about them, and is kept only to be accepted.
	if shelf == nil || owner != (wire.Owner{}) && !shelf.Server.Pin {
		return
	}
	u := &g.unseen
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.queue = append(u.queue, listed{owner, shelf, time.Now().UTC()}); len(u.queue) > maxUnseen {
		latest := map[string]listed{}
		for _, l := range u.queue {
			if l.owner == (wire.Owner{}) {
				latest[l.shelf.Server.Key] = l
			}
		}
		u.queue = slices.Collect(maps.Values(latest))
	}
	u.more.Raise()
}

// keepDefinitions stores each listing, and records how it differs from the last, until the gateway stops.
func (g *Gateway) keepDefinitions() {
	u := &g.unseen
	for failing := false; ; {
		select {
		case <-g.ctx.Done():
			return
		case <-u.more:
		}
		u.mu.Lock()
		batch := u.queue
		u.queue = nil
		u.mu.Unlock()
		for i, l := range batch {
			err := g.see(l, slices.ContainsFunc(batch[i+1:], func(next listed) bool { return next.owner == l.owner && next.shelf.Server.Key == l.shelf.Server.Key }))
			if err != nil && !failing && g.ctx.Err() == nil {
				slog.Warn("a server's tools cannot be compared with their last definitions yet", "server", l.shelf.Server.Key, "error", err)
			}
			if failing = err != nil; failing {
				u.mu.Lock()
				u.queue = append(batch[i:], u.queue...)
				u.mu.Unlock()
				wire.Sleep(g.ctx, time.Second)
				u.more.Raise()
				break
			}
		}
	}
}

func (g *Gateway) see(l listed, superseded bool) error {
	s := l.shelf.Server
	sighting := &registry.Sighting{Server: s.Key, Private: l.owner != wire.Owner{}, Pinned: s.Pin, At: l.at, Superseded: superseded}
	for _, tool := range l.shelf.Items[wire.Tool] {
		sighting.Definitions = append(sighting.Definitions, tool.Definition())
	}
	ctx, cancel := context.WithTimeout(g.ctx, time.Minute)
	defer cancel()
	withheld := 0
	err := g.registry.See(ctx, sighting, func(c registry.Change) error {
		note, details := "the tool is "+c.Kind(), wire.Object{wire.Field("diff", wire.Strings(strings.Split(strings.TrimSpace(c.Diff()), "\n")))}
		if sighting.Private {
			note += ", as listed to " + l.owner.Subject + " alone"
		}
		if c.After != nil && !c.After.Accepted {
			note, withheld = note+", and is withheld until it is accepted", withheld+1
		}
		return g.Event(audit.Call{Method: ToolChanged, Server: s.Key, Name: c.Name(), Arguments: details.Value()}, note, nil)
	})
	if err == nil && withheld > 0 {
		slog.Warn("new or changed tools are withheld until they are accepted: see gateway pins list", "server", s.Key, "tools", withheld)
	}
	return err
}
