// Package upstream connects the gateway to MCP servers: child processes and remote
// ones, of either protocol generation, and its built-ins.
//
// A Server has one link for its catalog and, unless it is shared, one for each user
// or session. A link outlasts the instances behind it: each is one process, or one
// session with a remote server, and is replaced when it ends.
package upstream

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

// Observer takes what servers say outside any call. Its methods are called concurrently.
type Observer interface {
	// Listed takes all that a server lists to owner, which is zero for the catalog.
	// A nil listing withdraws an owner's. It reports whether the owner is shown
	// anything that the catalog does not have.
	Listed(server string, owner wire.Owner, listing *wire.Listing) bool
	// Reach returns the way to the clients of a private link's owner.
	Reach(server string, owner wire.Owner) wire.Peer
}

// Pool runs the configured servers.
type Pool struct {
	limits   atomic.Pointer[config.Limits]
	dataDir  string
	store    *database.DB
	observer Observer
	broker   *oauth.Broker
	servers  atomic.Pointer[map[string]*Server]
	cluster  *cluster.Cluster
	guests   guests
	overlays *overlays
	shaken   wire.Signal // raised when leases may need tending

	ctx        context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
	// listening ends when the streams of remote servers are left to other replicas.
	listening     context.Context
	stopListening context.CancelFunc

	mu        sync.Mutex
	closed    bool
	links     map[wire.Owner]map[*Server]*link // the private ones
	linkCount wire.Tally
	processes wire.Tally
	working   wire.Tally          // those of the processes that are not being stopped
	unlisted  map[*link]time.Time // links with a change not yet listed, and how long to wait for that
}

// NewPool returns a pool whose servers are not started yet. store is nil if it is to serve nothing.
func NewPool(c *config.Config, replicas *cluster.Cluster, store *database.DB, broker *oauth.Broker, observer Observer) *Pool {
	p := &Pool{
		dataDir: c.DataDir, store: store, observer: observer, broker: broker,
		links: map[wire.Owner]map[*Server]*link{}, unlisted: map[*link]time.Time{}, cluster: replicas, shaken: wire.NewSignal(),
	}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	p.listening, p.stopListening = context.WithCancel(p.ctx)
	p.guests, p.overlays = newGuests(p), newOverlays(p)
	replicas.Watch(p.shaken.Raise)
	p.limits.Store(&c.Limits)
	p.servers.Store(new(p.serversOf(c, nil)))
	broker.OnChange(p.accountChanged)
	return p
}

// Start connects to every server in the background.
func (p *Pool) Start() {
	for _, s := range p.all() {
		p.spawn(s.supervise)
	}
	p.spawn(func() {
		for swept := time.Now(); ; p.tend() {
			sweep := 30 * time.Second
			for _, s := range p.all() {
				sweep = min(sweep, max(s.config.IdleTimeout/2, 10*time.Millisecond))
			}
			select {
			case <-p.ctx.Done():
				return
			case swept = <-time.After(time.Until(swept.Add(sweep))):
				p.closeIdle()
			case <-p.shaken:
			}
		}
	})
}

func (p *Pool) all() map[string]*Server { return *p.servers.Load() }

// Server returns the server with this key, or nil.
func (p *Pool) Server(key string) *Server { return p.all()[key] }

// Tried blocks until every server has been listed or has failed once, or ctx ends.
func (p *Pool) Tried(ctx context.Context) {
	for _, s := range p.all() {
		select {
		case <-s.tried:
		case <-s.ctx.Done():
		case <-ctx.Done():
		}
	}
}

// Close ends every link, and waits until no child process is left.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.stop(errClosed)
	p.background.Wait()
	for _, s := range p.all() {
		s.endpoint.closeIdle()
	}
}

// spawn runs job in a goroutine that Close waits for, unless the pool is closed.
func (p *Pool) spawn(job func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.background.Go(job)
	}
	return !p.closed
}

// acquire returns the owner's link to a server, which stays open until release. If
// there is none it makes one for opener, or returns nil if opener is nil.
func (p *Pool) acquire(s *Server, owner wire.Owner, opener *wire.Client) (*link, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.links[owner][s]
	switch {
	case s.retired():
		return nil, errReplaced
	case l != nil:
	case opener == nil:
		return nil, nil
	case s.links >= p.limits.Load().LinksPerServer:
		return nil, wire.Limited("server %s has %d open links, which is its limit (limits.linksPerServer): try again later", s.config.Key, s.links)
	case p.linkCount.Of(owner.User()) >= p.limits.Load().LinksPerUser:
		return nil, wire.Limited("you have %d open links to servers, which is the limit (limits.linksPerUser): end a session, or try again later", p.limits.Load().LinksPerUser)
	default:
		if p.links[owner] == nil {
			p.links[owner] = map[*Server]*link{}
		}
		l = newLink(s, owner, *opener)
		p.links[owner][s] = l
		p.linkCount.Add(owner.User(), 1)
		s.links++
	}
	l.holders++
	return l, nil
}

func (p *Pool) release(l *link) {
	if l.private() {
		p.mu.Lock()
		l.holders--
		l.lastUsed = time.Now()
		p.mu.Unlock()
	} else {
		l.server.sharing.Add(-1)
	}
}

// find returns a private link that this replica has, or nil.
func (p *Pool) find(id linkID) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.links[id.Owner][p.Server(id.Server)]
}

func (p *Pool) privateLinks() (all []*link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, links := range p.links {
		all = slices.AppendSeq(all, maps.Values(links))
	}
	return all
}

// EndSession closes the links of a client's session.
func (p *Pool) EndSession(owner wire.Owner) {
	p.mu.Lock()
	ended := slices.Collect(maps.Values(p.links[owner]))
	p.mu.Unlock()
	p.end(ended)
	for _, s := range p.all() {
		if s.inside != nil {
			s.inside.endSession(owner)
		}
	}
}

// end closes private links, whatever runs on them.
func (p *Pool) end(ended []*link) {
	p.mu.Lock()
	ended = slices.DeleteFunc(ended, func(l *link) bool { return p.links[l.owner][l.server] != l })
	for _, l := range ended {
		p.remove(l)
	}
	p.mu.Unlock()
	for _, l := range ended {
		l.close(false)
	}
}

// idle returns how long a link, which may be nil, has been unused here. The caller holds the pool's lock.
func (l *link) idle() time.Duration {
	switch {
	case l == nil:
		return math.MaxInt64
	case l.hasTasks() || l.holders > 0:
		return 0
	}
	return time.Since(l.lastUsed)
}

func (p *Pool) closeIdle() {
	for _, s := range p.all() {
		s.common.hasTasks() // which forgets those that have expired
		s.dropHoldings(time.Now().Add(-listKept))
	}
	idle := p.privateLinks()
	isUsed := func(l *link) bool { return p.links[l.owner][l.server] != l || l.idle() < l.server.config.IdleTimeout }
	p.mu.Lock()
	idle = slices.DeleteFunc(idle, isUsed)
	p.mu.Unlock()
	elsewhere := p.usedByGuests(idle)
	p.mu.Lock()
	idle = slices.DeleteFunc(idle, func(l *link) bool { return elsewhere[l] || isUsed(l) })
	for _, l := range idle {
		p.remove(l)
	}
	p.mu.Unlock()
	for _, l := range idle {
		l.close(true)
	}
}

func (p *Pool) remove(l *link) {
	if delete(p.links[l.owner], l.server); len(p.links[l.owner]) == 0 {
		delete(p.links, l.owner)
	}
	p.linkCount.Add(l.owner.User(), -1)
	l.server.links--
}
