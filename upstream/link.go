package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// longestRestart is the longest wait before a failing child is started again.
	longestRestart = 30 * time.Second
	// courtesyTimeout bounds messages that no client waits for, such as a cancellation.
	courtesyTimeout = 5 * time.Second
)

// link is one owner's connection to a server.
type link struct {
	server   *Server
	owner    wire.Owner    // zero for the common link
	opener   wire.Client   // the client whose request made it
	slots    chan struct{} // nil unless the server has a concurrency limit
	ctx      context.Context
	end      context.CancelCauseFunc
	*tenancy // nil unless it is private, and there can be other replicas
	// caller is the last to use it, if each has a credential of their own. The gateway's own requests are made as them.
	caller atomic.Pointer[wire.Caller]

	// Guarded by the pool's lock.
	holders  int
	lastUsed time.Time

	// publishing orders the link's listings, and their withdrawal after them.
	publishing sync.Mutex
	listing    *wire.Listing
	// subscribing is held while the server is told of a subscription or of its end.
	subscribing chan struct{}

	mu       sync.Mutex
	attempt  *attempt
	failures int // attempts that have failed in a row
	lastID   int64
	calls    map[int64]*call
	watchers map[string][]*watcher // by URI
	audience audience
}

// attempt is one try at opening an instance. Its fields are set before done is closed.
type attempt struct {
	done     chan struct{}
	instance *instance
	err      error
	retryAt  time.Time
}

func (a *attempt) finished() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func newLink(s *Server, owner wire.Owner, opener wire.Client) *link {
	opener.Capabilities.Object = opener.Capabilities.Clone()
	l := &link{server: s, owner: owner, opener: opener, calls: map[int64]*call{}, subscribing: make(chan struct{}, 1)}
	l.ctx, l.end = context.WithCancelCause(s.pool.ctx)
	if l.private() && s.pool.cluster.Shared() {
		l.tenancy = l.newTenancy()
	}
	if l.hasGuests() {
		l.lastID = s.pool.cluster.FirstID()
	}
	if n := s.config.Concurrency; n > 0 {
		l.slots = make(chan struct{}, n)
	}
	return l
}

func (l *link) noteCaller(c *wire.Caller) {
	if c != nil && l.server.config.Auth.Personal() {
		l.caller.Store(c)
	}
}

func (l *link) private() bool { return l.owner != wire.Owner{} }

func (l *link) close(idle bool) {
	l.vacate(idle)
	l.end(errClosed)
	l.publish(nil)
}

// current returns the instance of a link, which may be nil, if it has a live one.
func (l *link) current() *instance {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.attempt; a != nil && a.finished() && a.err == nil && a.instance.ctx.Err() == nil {
		return a.instance
	}
	return nil
}

// connect returns a live instance. Callers that need a new one share one attempt,
// which goes on if they give up.
func (l *link) connect(ctx context.Context) (*instance, error) {
	l.mu.Lock()
	a := l.attempt
	fresh := a == nil || a.finished() && time.Now().After(a.retryAt) && (a.err != nil || a.instance.ctx.Err() != nil)
	if fresh {
		if a != nil && (errorCode(a.err) == 0 || refused(a.err)) { // and not a limit's refusal
			l.server.counts.restarts.Add(1)
		}
		a = &attempt{done: make(chan struct{})}
		l.attempt = a
	}
	l.mu.Unlock()
	if fresh && !l.server.pool.spawn(func() { l.open(a) }) {
		a.err = unavailable(errClosed)
		close(a.done)
	}
	if !a.finished() {
		select {
		case <-a.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return a.instance, a.err
}

func (l *link) open(a *attempt) {
	defer close(a.done)
	s := l.server
	tooSlow := fmt.Errorf("it was not ready within %v (startTimeout)", s.config.StartTimeout)
	ctx, cancel := context.WithTimeoutCause(l.ctx, s.config.StartTimeout, tooSlow)
	defer cancel()
	if a.instance, a.err = l.begin(ctx); a.err == nil {
		l.failures = 0
		a.instance.resubscribe(ctx)
		if l.private() && !a.instance.adopted {
			a.instance.listenForChanges()
		}
		return
	}
	if _, own := errors.AsType[*wire.Error](a.err); own && !refused(a.err) { // a limit, or the word of another replica
		return
	}
	if f := asFault(a.err); f.detail != nil && !f.answered {
		a.err = f.detail // whether the handshake itself ran is of no interest
	}
	a.err = unavailable(fmt.Errorf("%s", s.describe(a.err)))
	if l.failures++; s.config.IsChild() {
		a.retryAt = time.Now().Add(backoff(l.failures-1, longestRestart))
	}
	if l.private() && l.failures == 1 && l.ctx.Err() == nil {
		slog.Warn("a user's link to a server could not be opened", "server", s.config.Key, "subject", l.owner.Subject, "error", a.err)
	}
}

// capabilities returns what the gateway declares in a link's handshake. A link that
// serves more than one client declares all that any of them might do.
func (l *link) capabilities() wire.Value {
	if l.owner.Session != "" {
		return l.server.declare(l.opener.Capabilities)
	}
	return l.server.declare(wire.Capabilities{Object: wire.Object{
		wire.Field("elicitation", wire.Value(`{"form":{},"url":{}}`)),
		wire.Field("sampling", wire.Value(`{"tools":{}}`)),
		wire.Field("roots", wire.Value(`{"listChanged":true}`)),
		wire.Field("extensions", wire.Value(`{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}`)),
	}})
}

// declare returns a client's capabilities as this server may know them.
func (s *Server) declare(c wire.Capabilities) wire.Value {
	declared := c.Without("tasks") // an offer to run the server's questions as tasks, which are not relayed
	if !s.config.Roots {
		declared = declared.Without("roots")
	}
	if s.config.LLM {
		declared = declared.Edit("sampling", func(o wire.Object) wire.Object { return o.With("tools", wire.Value("{}")) })
	}
	return declared.Value()
}
