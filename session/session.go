package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Session is one client's, as this replica serves it. It is safe for concurrent use.
type Session struct {
	Owner wire.Owner

	store    *Store
	ctx      context.Context
	end      context.CancelCauseFunc
	lastUsed atomic.Int64 // in Unix nanoseconds
	working  atomic.Int32 // its requests and open streams

	// changing is held while the record is read or written. It is taken before mu.
	changing sync.Mutex
	cached   atomic.Pointer[cluster.Row[record]] // nil until the record is first read

	mu           sync.Mutex
	home         context.Context
	leaveHome    context.CancelFunc
	requests     map[*request]struct{}
	questions    map[string]chan *wire.Message // by id
	lastQuestion int64
	streams      []*Stream // oldest first
}

func newSession(store *Store, owner wire.Owner) *Session {
	s := &Session{Owner: owner, store: store, lastQuestion: store.cluster.FirstID()}
	s.ctx, s.end = context.WithCancelCause(store.ctx)
	s.touch()
	return s
}

type request struct {
	id     wire.Value
	cancel context.CancelCauseFunc
}

func (s *Session) touch() { s.lastUsed.Store(time.Now().UnixNano()) }

// idle is 0 only while the session is at work.
func (s *Session) idle() time.Duration {
	if s.working.Load() > 0 {
		return 0
	}
	return max(time.Since(time.Unix(0, s.lastUsed.Load())), 1)
}

var errEnded = wire.Cancellation("the session has ended")

// close lets go of all that this replica has of the session. It does not block.
func (s *Session) close(cause error) {
	if s.end(cause); !s.store.drop(s) {
		return
	}
	s.mu.Lock()
	streams := s.streams
	s.streams = nil
	s.mu.Unlock()
	for _, stream := range streams {
		stream.forget()
	}
	if errors.Is(cause, errEnded) {
		s.store.ended(s.Owner)
	}
}

// Context ends with the session.
func (s *Session) Context() context.Context { return s.ctx }

// Use has the session count as at work until done is called.
func (s *Session) Use() (done func()) {
	s.working.Add(1)
	return s.rest
}

func (s *Session) rest() {
	s.touch()
	s.working.Add(-1)
}

// Run returns the context of a request, which ends with [Store.CancelRequest], with the session
// or with end, and not with the client's connection. The session is in use until done is called.
func (s *Session) Run(id wire.Value) (ctx context.Context, end context.CancelCauseFunc, done func()) {
	r := &request{id: id}
	ctx, r.cancel = context.WithCancelCause(s.ctx)
	s.working.Add(1)
	s.mu.Lock()
	if s.requests == nil {
		s.requests = map[*request]struct{}{}
	}
	s.requests[r] = struct{}{}
	s.mu.Unlock()
	return ctx, r.cancel, func() {
		s.mu.Lock()
		delete(s.requests, r)
		s.mu.Unlock()
		r.cancel(nil)
		s.rest()
	}
}

// ErrCancelled is the cause with which [Store.CancelRequest] ends a request.
var ErrCancelled = wire.Cancellation("the client cancelled the request")

func (s *Session) cancel(id wire.Value) (found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.requests {
		if wire.SameID(r.id, id) {
			r.cancel(ErrCancelled)
			found = true
		}
	}
	return found
}

// Expect returns the id for a question to the client, and where its answer will come.
func (s *Session) Expect() (id wire.Value, answer <-chan *wire.Message, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.questions == nil {
		s.questions = map[string]chan *wire.Message{}
	}
	s.lastQuestion++
	id, delivered := wire.Int(s.lastQuestion), make(chan *wire.Message, 1)
	s.questions[string(id)] = delivered
	return id, delivered, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.questions, string(id))
	}
}

func (s *Session) answer(m *wire.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.questions[string(m.ID)]
	if waiting != nil {
		delete(s.questions, string(m.ID))
		waiting <- m
	}
	return waiting != nil
}
