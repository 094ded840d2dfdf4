package upstream

import (
	"context"
	"maps"
	"os/exec"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

// A server that each user reaches as themselves has no catalog link. It is listed for each user,
// on their own link, and each replica keeps what it has learnt after that link has closed.

const (
	// listAll is the method of the request for that. No client can send it.
	listAll = wire.Product + "/list"
	// listRetry is how soon a listing that has failed is tried again, and listKept how long one is kept unused.
	listRetry, listKept = time.Second, 24 * time.Hour
)

// holdings is what a server has listed to its users.
type holdings struct {
	mu sync.Mutex
	of map[wire.Owner]*holding
}

type holding struct {
	caller  *wire.Caller  // the last to ask
	tried   time.Time     // zero until the first listing has ended
	err     error         // of the last one
	running chan struct{} // nil unless one runs
}

// Gather has the server listed for a caller, unless that was done of late. The channel is nil if there
// is nothing to wait for: an old listing serves until the new one comes, unless urgent.
func (s *Server) Gather(caller *wire.Caller, urgent bool) <-chan struct{} {
	if s == nil || !s.config.Auth.Personal() {
		return nil
	}
	s.holdings.mu.Lock()
	defer s.holdings.mu.Unlock()
	h := s.holdings.of[caller.User()]
	if h == nil {
		h = new(holding)
		s.holdings.of[caller.User()] = h
	}
	interval := s.config.RefreshInterval
	if h.caller = caller; h.err != nil && urgent {
		interval = 0
	} else if h.err != nil {
		interval = listRetry
	} else if s.config.IsChild() { // which would have to be started for it, and says when it changes
		interval = max(interval, time.Hour)
	}
	if h.running == nil && time.Since(h.tried) >= interval {
		s.startListing(h)
	}
	if urgent || h.tried.IsZero() {
		return h.running
	}
	return nil
}

// Gathered waits for an urgent [Server.Gather], and returns why the listing has failed, if it has.
func (s *Server) Gathered(ctx context.Context, caller *wire.Caller) error {
	if err := s.Prepare(ctx, caller); err != nil || s == nil {
		return err
	}
	for running := s.Gather(caller, true); ; {
		if running != nil {
			select {
			case <-running:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		var err error
		s.holdings.mu.Lock()
		if h := s.holdings.of[caller.User()]; h != nil {
			running, err = h.running, h.err
		} else {
			running = nil
		}
		if s.holdings.mu.Unlock(); running == nil { // or else the account has changed meanwhile
			return err
		}
	}
}

// startListing is called with the lock of the holdings.
func (s *Server) startListing(h *holding) {
	caller, done := h.caller, make(chan struct{})
	started := s.pool.spawn(func() {
		defer close(done)
		ctx, cancel := s.withTimeout(s.ctx)
		defer cancel()
		listing, err := s.listFor(ctx, caller)
		s.holdings.mu.Lock()
		defer s.holdings.mu.Unlock()
		// What was listed stays through an outage, and through a lapsed login, whose calls then say so.
		if h.tried, h.err, h.running = time.Now(), err, nil; err == nil && s.holdings.of[caller.User()] == h {
			s.pool.observer.Listed(s.config.Key, caller.User().Account(), listing)
		}
	})
	if started {
		h.running = done
	}
}

func (s *Server) listFor(ctx context.Context, caller *wire.Caller) (*wire.Listing, error) {
	if s.inside == nil {
		result, err := s.handle(ctx, &wire.Request{Method: listAll, Caller: caller, Began: time.Now()}, wire.NoPeer{})
		return listingIn(result), err
	}
	offer, err := s.inside.listing(ctx)
	if err == nil {
		err = s.Prepare(ctx, caller)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return &offer.Listing, nil
}

// relist drops what a user's last account was shown, and lists for the next.
func (s *Server) relist(user wire.Owner) {
	s.holdings.mu.Lock()
	defer s.holdings.mu.Unlock()
	if old := s.holdings.of[user]; old != nil {
		s.pool.observer.Listed(s.config.Key, user.Account(), nil)
		s.holdings.of[user] = &holding{caller: old.caller}
		s.startListing(s.holdings.of[user])
	}
}

// dropHoldings withdraws the listings that were last tried before a time.
func (s *Server) dropHoldings(before time.Time) {
	s.holdings.mu.Lock()
	defer s.holdings.mu.Unlock()
	maps.DeleteFunc(s.holdings.of, func(user wire.Owner, h *holding) bool {
		old := h.tried.Before(before) && (h.running == nil || s.retired())
		if old {
			s.pool.observer.Listed(s.config.Key, user.Account(), nil)
		}
		return old
	})
}

// listAll returns all that the link's server lists, as one result.
func (l *link) listAll(ctx context.Context) (result wire.Result, _ error) {
	var listing *wire.Listing
	for try := 0; listing == nil; try++ {
		in, err := l.connect(ctx)
		if err == nil {
			listing, _, err = in.list()
		}
		if err != nil && (try > 0 || in == nil || in.ctx.Err() == nil) { // or else the server has forgotten the session
			return result, err
		}
	}
	result.Fields = wire.Object{wire.Text("instructions", listing.Instructions)}
	for kind, info := range wire.Kinds {
		result.Fields = append(result.Fields, wire.Field(info.Field, wire.Array(listing.Items[kind])))
	}
	return result, nil
}

func listingIn(result wire.Result) *wire.Listing {
	listing := &wire.Listing{Instructions: result.Fields.Text("instructions")}
	for kind, info := range wire.Kinds {
		listing.Items[kind], _ = wire.ParseArray(result.Fields.Get(info.Field))
	}
	return listing
}

// unlisted reports whether the server lists nothing to the gateway itself.
func (s *Server) unlisted() bool {
	return s.config.Auth.Personal() || s.inside == nil && s.pool.broker.Store == nil && oauth.NeedsStore(s.config.Auth)
}

// probe is supervise for such a server. It finds out what it can with no credential.
func (s *Server) probe() {
	for failures, sound := 0, false; ; {
		var err error
		if s.config.IsChild() {
			_, err = exec.LookPath(locate(s.config))
		} else {
			err = oauth.Probe(s.ctx, s.config, !sound)
		}
		wait := s.config.RefreshInterval
		if sound = sound || err == nil; err == nil {
			failures = 0
			s.report(Status{State: Ready})
		} else {
			failures++
			wait = min(wait, backoff(failures, longestRestart))
			s.report(Status{State: Down, Problem: s.describe(err)})
		}
		if !wire.Sleep(s.ctx, wait) {
			return
		}
	}
}
