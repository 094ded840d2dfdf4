package session

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Session is one legacy client's. It is safe for concurrent use.
type Session struct {
	ID     string
	Owner  wire.Owner
	Client wire.Client

	store    *Store
	ctx      context.Context
	end      context.CancelCauseFunc
	lastUsed atomic.Int64 // in Unix nanoseconds
	working  atomic.Int32 // its requests and open streams
	logLevel atomic.Int32
	listened atomic.Bool

	mu            sync.Mutex
	subscriptions []string
	tasks         []string
	tasksDropped  int
	requests      map[*request]struct{}
	questions     map[string]chan *wire.Message // by id
	lastQuestion  int64
	streams       []*Stream // oldest first
}

type request struct {
	id     wire.Value
	cancel context.CancelCauseFunc
}

func (s *Session) touch() { s.lastUsed.Store(time.Now().UnixNano()) }

func (s *Session) idle() time.Duration {
	if s.working.Load() > 0 {
		return 0
	}
	return time.Since(time.Unix(0, s.lastUsed.Load()))
}

func (s *Session) close() {
	s.end(wire.Cancellation("the session has ended"))
	s.mu.Lock()
	streams := s.streams
	s.streams = nil
	s.mu.Unlock()
	for _, stream := range streams {
		stream.forget()
	}
	s.store.ended(s.Owner)
}

// Context ends with the session.
func (s *Session) Context() context.Context { return s.ctx }

// LogLevel returns the level that the client last set.
func (s *Session) LogLevel() wire.LogLevel { return wire.LogLevel(s.logLevel.Load()) }

// SetLogLevel stores the client's level.
func (s *Session) SetLogLevel(level wire.LogLevel) { s.logLevel.Store(int32(level)) }

// FirstGET notes that the client has opened the session's own stream, and reports whether it never had.
func (s *Session) FirstGET() bool { return !s.listened.Swap(true) }

// Subscriptions returns the URIs that the client has subscribed to.
func (s *Session) Subscriptions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.subscriptions)
}

// SetSubscribed adds a URI to the subscriptions, or removes it.
func (s *Session) SetSubscribed(uri string, subscribed bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i, found := slices.BinarySearch(s.subscriptions, uri); {
	case found == subscribed:
	case found:
		s.subscriptions = slices.Delete(s.subscriptions, i, i+1)
	case len(s.subscriptions) >= s.store.limits.Subscriptions:
		return wire.Limited("a session can have %d subscriptions (limits.subscriptions)", len(s.subscriptions))
	default:
		s.subscriptions = slices.Insert(s.subscriptions, i, uri)
	}
	return nil
}

// keptTasks is how many of its newest tasks a session can list.
const keptTasks = 200

// AddTask notes the id of a task that the client has started.
func (s *Session) AddTask(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tasks = append(s.tasks, id); len(s.tasks) > keptTasks {
		s.tasks, s.tasksDropped = s.tasks[1:], s.tasksDropped+1
	}
}

// Tasks returns those ids, oldest first, and how many came before them.
func (s *Session) Tasks() (ids []string, first int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.tasks), s.tasksDropped
}

// Run returns the context of a request, which ends with Cancel or with the session,
// and not with the client's connection. The session is in use until done is called.
func (s *Session) Run(id wire.Value) (ctx context.Context, done func()) {
	r := &request{id: id}
	ctx, r.cancel = context.WithCancelCause(s.ctx)
	s.working.Add(1)
	s.mu.Lock()
	if s.requests == nil {
		s.requests = map[*request]struct{}{}
	}
	s.requests[r] = struct{}{}
	s.mu.Unlock()
	return ctx, func() {
		s.mu.Lock()
		delete(s.requests, r)
		s.mu.Unlock()
		r.cancel(nil)
		s.touch()
		s.working.Add(-1)
	}
}

// Cancel ends the running requests with this id.
func (s *Session) Cancel(id wire.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.requests {
		if r.id != nil && wire.SameID(r.id, id) {
			r.cancel(wire.Cancellation("the client cancelled the request"))
		}
	}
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

// Answer hands on a client's response, and reports whether a question waited for it.
func (s *Session) Answer(m *wire.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.questions[string(m.ID)]
	if waiting != nil {
		delete(s.questions, string(m.ID))
		waiting <- m
	}
	return waiting != nil
}

// keptStreams is how many of a session's streams are kept after they were sent whole.
const keptStreams = 64

// NewStream returns a stream that a caller with these roles can resume. Its id starts with prefix.
func (s *Session) NewStream(prefix string, roles []string) *Stream {
	stream := NewStream(s.store.limits)
	stream.id, stream.roles = prefix+rand.Text()[:12], roles
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return stream
	}
	stream.store = s.store
	if len(s.streams) >= keptStreams {
		if i := slices.IndexFunc(s.streams[:len(s.streams)-keptStreams+1], (*Stream).sentWhole); i >= 0 {
			s.streams[i].forget()
			s.streams = slices.Delete(s.streams, i, i+1)
		}
	}
	s.streams = append(s.streams, stream)
	return stream
}

// Resume returns a reader for all that followed an event. It fails with [ErrGone]
// unless it can give all of that, to a caller whose roles have not changed.
func (s *Session) Resume(eventID string, roles []string) (*Reader, error) {
	for _, stream := range s.storedStreams() {
		if strings.HasPrefix(eventID, stream.id) && slices.Equal(stream.roles, roles) {
			return stream.Resume(eventID)
		}
	}
	return nil, ErrGone
}

func (s *Session) storedStreams() []*Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.streams)
}

func (s *Session) expireStreams(before time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams = slices.DeleteFunc(s.streams, func(stream *Stream) bool { return stream.expire(before) })
}
