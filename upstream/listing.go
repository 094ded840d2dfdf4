package upstream

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// listGap merges a burst of change notices into few listings.
	listGap = 100 * time.Millisecond
	// settleTime is how long after a notice clients wait for the new listing.
	settleTime = time.Second
	// A list ends after maxPages pages, or at maxListSize times the size of a message.
	maxPages, maxListSize = 10_000, 4
)

// noticeChange has the instance's lists read again soon.
func (in *instance) noticeChange() {
	l, p := in.link, in.link.server.pool
	p.mu.Lock()
	if _, waiting := p.unlisted[l]; !waiting {
		p.unlisted[l] = time.Now().Add(settleTime)
	}
	in.changed.Raise()
	p.mu.Unlock()
	if l.private() {
		// Until its first notice, a private link is taken to list what the catalog has.
		in.following.Do(func() {
			p.spawn(func() {
				if _, err := l.connect(in.ctx); err == nil {
					if in.relistAtHolder(); in.ctx.Err() == nil {
						_ = in.follow() // the link's next call finds out what is wrong
					}
				}
				in.settled()
			})
		})
	}
}

// settled lets go those who wait for the instance's lists, unless they changed again.
func (in *instance) settled() {
	p := in.link.server.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(in.changed) == 0 || in.ctx.Err() != nil {
		delete(p.unlisted, in.link)
	}
}

// Settle waits briefly for the changes that servers have announced to owner to be
// listed, so that a client finds the tool that its last call added.
func (p *Pool) Settle(ctx context.Context, owner wire.Owner) {
	p.await(ctx, func() bool {
		for l, until := range p.unlisted {
			if (!l.private() || l.owner == owner || l.owner == owner.User()) && time.Now().Before(until) {
				return true
			}
		}
		return false
	})
}

// awaitListed does so for one link.
func (l *link) awaitListed(ctx context.Context) {
	p := l.server.pool
	p.await(ctx, func() bool {
		until, waiting := p.unlisted[l]
		return waiting && time.Now().Before(until)
	})
}

// await blocks while waiting, which is called with the pool's lock, says so.
func (p *Pool) await(ctx context.Context, waiting func() bool) {
	for again := true; again; {
		p.mu.Lock()
		again = waiting()
		p.mu.Unlock()
		again = again && wire.Sleep(ctx, 5*time.Millisecond)
	}
}

// follow publishes the instance's lists, and again whenever they may have changed.
// It returns why the instance ended.
func (in *instance) follow() error {
	l, s := in.link, in.link.server
	defer in.settled()
	if l.private() {
		defer l.publish(nil)
	} else {
		in.listenForChanges()
	}
	for retry := 0; ; {
		select {
		case <-in.changed:
		default:
		}
		listing, problem, err := in.list()
		wait := s.config.RefreshInterval
		switch {
		case in.ctx.Err() != nil:
			return context.Cause(in.ctx)
		case err == nil:
			if retry = 0; !l.publish(listing) && l.private() {
				wait = 1<<63 - 1 // the catalog's timer covers it
			}
			if l.tenancy != nil {
				s.pool.cluster.Flush()
			} else if !l.private() {
				s.report(Status{State: Ready, Version: in.greeting.Load().version, Problem: problem})
			}
		case !l.private() && !in.bound && in.seemsReplaced(err):
			in.end(err)
			return err
		default:
			// The instance may be busy, and it holds its callers' state: it is not ended for this.
			if retry++; !l.private() {
				s.report(Status{State: Down, Problem: s.describe(err)})
			}
			wait = min(wait, backoff(retry, courtesyTimeout))
		}
		in.settled()
		timer := time.NewTimer(wait)
		if wire.Sleep(in.ctx, min(listGap, wait)) {
			select {
			case <-in.changed:
			case <-timer.C:
			case <-in.ctx.Done():
			}
		}
		timer.Stop()
	}
}

// seemsReplaced reports whether a server of the other generation may have taken a
// remote one's place. A legacy session holds state, so it is not given up lightly.
func (in *instance) seemsReplaced(err error) bool {
	return in.modern() && refused(err) || asFault(err).status == http.StatusBadRequest || asFault(err).status == http.StatusMethodNotAllowed ||
		slices.Contains([]int{wire.CodeMethodNotFound, wire.CodeUnsupportedVersion, wire.CodeHeaderMismatch}, errorCode(err))
}

// publish hands the link's listing to the observer, and reports whether that shows
// its owner more than the catalog.
func (l *link) publish(listing *wire.Listing) bool {
	l.publishing.Lock()
	defer l.publishing.Unlock()
	if l.listing == nil && listing == nil || listing != nil && (l.ctx.Err() != nil || l.server.retired()) {
		return false
	}
	l.listing = listing
	var beyond bool
	if l.tenancy != nil {
		beyond = l.server.pool.overlays.show(l, listing)
	} else {
		beyond = l.server.pool.observer.Listed(l.server.config.Key, l.owner, listing)
	}
	if l.private() && !beyond {
		l.listing = nil // or every session would keep a copy of the catalog
	}
	return beyond
}

// list reads every list. One that the server refuses keeps what it had before, and
// is named in problem. Only the tools must be there for the server to count as ready.
func (in *instance) list() (listing *wire.Listing, problem string, err error) {
	l, greeting := in.link, in.greeting.Load()
	listing = &wire.Listing{Instructions: greeting.instructions}
	var problems []string
	for kind, info := range wire.Kinds {
		// Some servers declare nothing at all, and have tools.
		if !greeting.capabilities.Has(info.Capability) && (len(greeting.capabilities) > 0 || wire.Kind(kind) != wire.Tool) {
			continue
		}
		listing.Items[kind], err = in.pages(info)
		switch {
		case err == nil:
			in.listed[kind].Store(true)
			continue
		case errorCode(err) == wire.CodeMethodNotFound && !in.listed[kind].Load(): // or else it is no longer the same server
			continue
		case listing.Items[kind] != nil: // the list is endless, and this is its start
		case wire.Kind(kind) == wire.Tool || in.ctx.Err() != nil:
			return nil, "", err
		default:
			l.publishing.Lock()
			if l.listing != nil {
				listing.Items[kind] = l.listing.Items[kind]
			}
			l.publishing.Unlock()
		}
		problems = append(problems, info.List+": "+l.server.describe(err))
	}
	return listing, strings.Join(problems, "; "), nil
}

// pages reads one list to its end. It returns items with an error only if the list has no end.
func (in *instance) pages(kind wire.KindInfo) (items []wire.Value, err error) {
	s := in.link.server
	ctx, cancel := context.WithTimeoutCause(in.ctx, s.config.StartTimeout, fmt.Errorf("did not finish %s within %v (startTimeout)", kind.List, s.config.StartTimeout))
	defer cancel()
	params, seen, size := wire.Object{}, map[string]bool{}, 0
	for {
		result, err := in.request(ctx, kind.List, params)
		if asFault(err).transient && in.ctx.Err() == nil {
			result, err = in.request(ctx, kind.List, params)
		}
		if err != nil {
			return nil, err
		}
		page, err := wire.ParseArray(result.Fields.Get(kind.Field))
		if err != nil {
			return nil, misbehaved(err, "sent a %s result that cannot be read", kind.List)
		}
		items, size = append(items, page...), size+len(result.Fields.Get(kind.Field))
		cursor, more := wire.Unquote(result.Fields.Get("nextCursor"))
		switch {
		case !more || cursor == "" && (seen[cursor] || !in.modern()): // only there is "" a cursor
			return items, nil
		case seen[cursor]:
			return items, misbehaved(nil, "gave the same cursor twice")
		case len(seen) == maxPages || size > maxListSize*int(s.pool.limits.Load().MessageSize):
			return items, misbehaved(nil, "lists more than %d pages, or %d times limits.messageSize", maxPages, maxListSize)
		}
		seen[cursor], params = true, wire.Object{wire.Text("cursor", cursor)}
	}
}

// listenForChanges holds the stream on which a modern server announces them.
func (in *instance) listenForChanges() {
	var filter wire.Object
	for _, kind := range wire.Kinds {
		if in.offers(kind.Capability).True("listChanged") {
			filter = filter.With(kind.Filter, wire.Value("true"))
		}
	}
	if filter == nil || !in.modern() {
		return
	}
	in.link.server.pool.spawn(func() {
		for retry := (retrier{longest: longestRestart}); retry.next(in.ctx); {
			// A change before the acknowledgment would have gone unannounced.
			err := in.listen(&call{ctx: in.ctx, stream: func(wire.Notification) {
				if !in.link.private() {
					in.noticeChange()
				}
			}}, filter)
			if errorCode(err) == wire.CodeMethodNotFound {
				return
			}
			if in.ctx.Err() == nil && !in.link.private() {
				in.noticeChange() // finds out whether the server is still there
			}
		}
	})
}
