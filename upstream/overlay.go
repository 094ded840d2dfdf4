package upstream

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// overlays shows an owner on every replica what their links list beyond the catalog. Only
// a link's holder reads its lists.
type overlays struct {
	pool    *Pool
	changed *cluster.Topic[overlay]
	relist  *cluster.Service[linkID, struct{}]
	all     *cluster.Service[struct{}, []overlay]

	mu      sync.Mutex
	foreign map[linkID]*origin
}

// overlay is all that a link lists, or nil if that is no more than the catalog.
type overlay struct {
	Link    linkID
	Holder  cluster.Replica
	Listing *wire.Listing
}

type origin struct {
	overlay
	confirmed time.Time // when its holder was last known to hold it
}

func newOverlays(p *Pool) *overlays {
	o, c := &overlays{pool: p, foreign: map[linkID]*origin{}}, p.cluster
	o.changed = cluster.NewTopic(c, "overlay.changed", func(_ cluster.Replica, m overlay) { o.take(m, true) })
	o.relist = cluster.NewService(c, "overlay.relist", func(ctx context.Context, _ cluster.Replica, id linkID) (none struct{}, _ error) {
		l, err := p.acquireHeld(id, nil)
		if err != nil {
			return none, err
		}
		defer p.release(l)
		in, err := l.connect(ctx)
		if err == nil {
			in.noticeChange()
			l.awaitListed(ctx)
		}
		return none, l.server.explain(err)
	})
	o.all = cluster.NewService(c, "overlay.all", func(context.Context, cluster.Replica, struct{}) (all []overlay, _ error) {
		for _, l := range p.privateLinks() {
			if l.publishing.Lock(); l.listing != nil {
				all = append(all, overlay{l.id(), c.Self(), l.listing})
			}
			l.publishing.Unlock()
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, known := range o.foreign {
			if !c.Holding(known.Holder) {
				all = append(all, known.overlay)
			}
		}
		return all, nil
	})
	return o
}

// Join learns what the other replicas' links list. The cluster must have started.
func (p *Pool) Join() {
	answers, _ := p.overlays.all.Each(struct{}{}) // what is missing comes with its next refresh
	for _, m := range slices.Concat(answers...) {
		p.overlays.take(m, false)
	}
}

func (o *overlays) take(m overlay, newest bool) {
	s := o.pool.Server(m.Link.Server)
	o.mu.Lock()
	defer o.mu.Unlock()
	if s == nil || !newest && o.foreign[m.Link] != nil {
		return
	}
	if o.foreign[m.Link] = (&origin{m, time.Now()}); m.Listing == nil {
		delete(o.foreign, m.Link)
	}
	o.pool.observer.Listed(s.config.Key, m.Link.Owner, m.Listing)
}

// show hands the listing of a link on this replica to the observer, and reports whether it
// is beyond the catalog.
func (o *overlays) show(l *link, listing *wire.Listing) (beyond bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !l.holds() && !l.released.Load() && (listing != nil || o.foreign[l.id()] != nil) {
		return false // the next holder has its own
	}
	delete(o.foreign, l.id())
	if beyond = o.pool.observer.Listed(l.server.config.Key, l.owner, listing); !beyond {
		listing = nil
	}
	if l.holds() || l.released.Load() {
		o.changed.Publish(overlay{l.id(), o.pool.cluster.Self(), listing})
	}
	return beyond
}

func (o *overlays) has(id linkID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.foreign[id] != nil
}

// dropOrphans withdraws what a bound instance listed whose replica is gone. Any other
// session lasts, unless no replica takes it over.
func (o *overlays) dropOrphans() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, known := range o.foreign {
		if s := o.pool.Server(id.Server); o.pool.cluster.Holding(known.Holder) {
			known.confirmed = time.Now()
		} else if s == nil || s.bound() || time.Since(known.confirmed) > s.config.IdleTimeout {
			delete(o.foreign, id)
			o.pool.observer.Listed(id.Server, id.Owner, nil)
		}
	}
}

// relistAtHolder passes on the notices of change that a guest's calls bring, until the
// instance ends or this replica has become the holder.
func (in *instance) relistAtHolder() {
	for l := in.link; !l.holds() && !l.server.retired() && l.server.pool.cluster.Serving().Err() == nil; in.settled() {
		select {
		case <-in.ctx.Done():
			return
		case <-in.changed:
		}
		ctx, cancel := context.WithTimeout(in.ctx, courtesyTimeout)
		_ = l.withHolder(ctx, func(claim cluster.Claim[ticket]) (err error) { // or else the lists stay as they are
			if claim.Mine {
				in.changed.Raise()
			} else {
				_, err = l.server.pool.overlays.relist.Call(ctx, claim.Holder, l.id())
			}
			return err
		})
		cancel()
	}
}
