package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// tenancy is what a private link has among replicas. One of them is its holder: that runs
// the child, or shakes hands with the remote server, listens to it and ends the session.
// The others are guests, which forward to the holder or use its session.
type tenancy struct {
	lease *cluster.Lease[ticket]
	// stateLost is set from taking over a bound instance until a caller has been told.
	stateLost atomic.Bool
	spent     atomic.Value // the id of the last ticket whose session the server forgot
	released  atomic.Bool  // the holder has closed the link for good

	claiming sync.Mutex
	term     atomic.Pointer[term] // nil unless this replica is the holder
}

// term lasts while a replica holds a link.
type term struct {
	context.Context
	end context.CancelFunc
}

// linkID names a private link to other replicas.
type linkID struct {
	Server string
	Owner  wire.Owner
}

func (l *link) id() linkID { return linkID{l.server.config.Key, l.owner} }

// filesLast is how long a user is kept on the replica that has their ${userDir}.
const filesLast = 90 * 24 * time.Hour

func (l *link) newTenancy() *tenancy {
	c, ttl := l.server.config, max(2*l.server.config.IdleTimeout, time.Minute)
	if c.UsesUserDir() && l.owner.Session == "" {
		ttl = filesLast
	}
	// A session id goes to no other URL than the one that gave it.
	name := wire.Strings([]string{c.Key, c.URL, l.owner.Issuer, l.owner.Subject, l.owner.Session})
	return &tenancy{lease: cluster.NewLease[ticket](l.server.pool.cluster, string(name), ttl)}
}

// holds reports whether this replica holds the link, as it does any that is not among replicas.
func (l *link) holds() bool {
	if l.tenancy == nil {
		return true
	}
	t := l.term.Load()
	return t != nil && t.Err() == nil
}

var errTakenOver = errors.New("another replica has taken it over")

// claim returns the link's holder, which becomes this replica if there is none.
func (l *link) claim() (cluster.Claim[ticket], error) {
	in := l.current() // before the claim, whose ticket is then no older
	l.claiming.Lock()
	defer l.claiming.Unlock()
	if l.server.retired() {
		return cluster.Claim[ticket]{}, errReplaced
	} else if l.ctx.Err() != nil {
		return cluster.Claim[ticket]{}, errClosed
	}
	claim, err := l.lease.Claim()
	switch held := l.term.Load(); {
	case err != nil:
		return claim, err
	case claim.Mine && held == nil:
		ctx, end := context.WithCancel(l.server.pool.cluster.Serving())
		l.term.Store(&term{ctx, end})
		if left := claim.Note; claim.Inherited && (left.ID != "" || left.Disk != "" && left.Disk != l.server.pool.disk()) {
			l.inherit(left)
		} else if !claim.Inherited && left.ID != "" {
			l.spent.Store(left.ID) // by an earlier link of this replica's, which ends it
		}
	case !claim.Mine && held != nil:
		l.term.Store(nil)
		held.end()
		if own := l.current(); own != nil && l.server.pool.cluster.Serving().Err() == nil { // a retired replica finishes its calls
			own.end(errTakenOver)
		}
	}
	if in != nil && in.adopted && in.ticket != claim.Note.ID {
		in.end(errStale)
	}
	return claim, nil
}

// inherit goes on with what a replica that died or retired has left.
func (l *link) inherit(left ticket) {
	p := l.server.pool
	p.mu.Lock()
	l.lastUsed = time.Now() // for all that is known
	p.mu.Unlock()
	if left.Location == "" {
		l.stateLost.Store(true)
		return
	}
	listed := p.overlays.has(l.id())
	p.spawn(func() {
		if in, err := l.connect(l.ctx); err == nil { // or else the next call tries
			if in.listenOnce(l.ctx); listed {
				in.noticeChange()
			}
		}
	})
}

// reportLoss fails a request that counts on the state of a bound instance which went with its replica.
func (l *link) reportLoss(req *wire.Request) error {
	switch {
	case !l.stateLost.Load():
		return nil
	case req.AboutTask(): // which cannot be told for the caller's other requests
	case !wire.Interactive(req.Method) || !l.stateLost.CompareAndSwap(true, false):
		return nil
	case l.current() == nil:
		l.lease.Note(ticket{})
	}
	return wire.Failuref(wire.OutcomeError, "server %s lost its state: the gateway replica that had its process or its connection has stopped, so it is started anew. "+
		"This request was not run: make it again, after any that set up what it needs", l.server.config.Key)
}

// vacate gives up the lease of a link that is being closed.
func (l *link) vacate(idle bool) {
	if l.tenancy == nil {
		return
	}
	l.released.Store(l.holds())
	l.server.pool.spawn(func() {
		l.claiming.Lock()
		defer l.claiming.Unlock()
		if held := l.term.Swap(nil); held != nil {
			held.end()
		}
		switch p := l.server.pool; {
		case !l.released.Load():
		case idle && l.server.config.UsesUserDir():
			l.lease.Note(ticket{Disk: p.disk()})
		default:
			l.lease.Release()
			p.guests.released.Publish(l.id())
		}
	})
}

// tend renews this replica's leases, and takes over the links whose holders are gone.
func (p *Pool) tend() {
	links := p.privateLinks()
	for _, own := range []bool{true, false} { // claiming another's can wait for Redis to fill again
		for _, l := range links {
			if l.tenancy != nil && l.holds() == own && p.cluster.Serving().Err() == nil && l.lease.Neglected() {
				_, _ = l.claim() // or else the next sweep does
			}
		}
	}
	p.overlays.dropOrphans()
}

// inheritance is a link that a retiring replica leaves to another.
type inheritance struct {
	Link   linkID
	Opener wire.Client
}

// Retire lets the other replicas take over. Each session with a remote server goes to one
// of them, so that its stream is heard and it is ended some day. Running calls go on.
func (p *Pool) Retire() {
	heirs := slices.DeleteFunc(p.cluster.Peers(), func(r cluster.Replica) bool { return !p.cluster.Holding(r) })
	shares := make([][]inheritance, len(heirs))
	for i, l := range p.privateLinks() {
		if len(heirs) > 0 && l.hasGuests() && l.holds() {
			shares[i%len(heirs)] = append(shares[i%len(heirs)], inheritance{l.id(), l.opener})
		}
	}
	if len(heirs) > 0 {
		p.stopListening() // a server may allow only one stream
	}
	p.cluster.Retire()
	for i, heir := range heirs {
		p.guests.bequeath.Send(heir, shares[i])
	}
}

func (p *Pool) takeInheritance(_ cluster.Replica, share []inheritance) {
	p.spawn(func() {
		for _, one := range share {
			if l, err := p.acquireHeld(one.Link, &one.Opener); err == nil { // or else another has it
				p.release(l)
			}
		}
	})
}
