package session

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// ReplayTime is how long an event is kept after it was sent, and a stream after its end.
	ReplayTime = 5 * time.Minute
	// backlog is how much a stream holds beyond one message of the largest size.
	backlog = 16 << 20
	// eventOverhead is what an event costs beside its data.
	eventOverhead = 64
)

// ErrGone says that a stream no longer has all that a reader needs.
var ErrGone = wire.Errorf(wire.CodeInvalidRequest, "the stream cannot be resumed after this Last-Event-ID: it is unknown, no longer has all the events that follow, or began under other roles")

// ErrReplaced ends a reader when another takes over its stream.
var ErrReplaced = wire.Cancellation("another connection has taken over the stream")

// Stream is a bounded queue of events, with one reader at a time. Its writers never
// wait: past the bound the oldest events go, and a reader that needed them fails.
type Stream struct {
	id    string // empty if it cannot be resumed
	limit int

	backup *backup // nil unless it is kept in Redis too
	log    string
	owed   []Owed

	mu     sync.Mutex
	store  *Store   // nil unless it is kept for resumption
	roles  []string // of those who may read it
	events []event
	first  int // how many events came before events[0]
	sent   int // how many were written to a connection
	size   int
	closed time.Time
	reader *Reader
	copied copied
	failed error // of a mirror

	// For a channel.
	spare     int // the bytes of responses that are not sent yet, which do not count against limit
	ledger    *ledger
	shown     int           // how many events a reader was given
	abandoned bool          // its log is no longer this replica's to write
	moved     chan struct{} // nil unless someone waits for it to be sent, stored or answered
}

type event struct {
	data  []byte
	sent  time.Time
	spare int // its part of the stream's
}

// NewStream returns a stream that cannot be resumed, and so keeps nothing that was sent.
func NewStream(limits config.Limits) *Stream {
	return &Stream{limit: int(limits.MessageSize) + backlog}
}

func newMirror() *Stream { return &Stream{limit: math.MaxInt} }

// mirror has the stream stand for another from an offset on, and returns its reader.
func (s *Stream) mirror(id string, offset int) *Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.id, s.first = id, offset
	return s.attach(offset)
}

// awaitSent blocks until a mirror's reader has sent all that it has.
func (s *Stream) awaitSent(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.await(ctx, func() bool { return s.size == 0 }); s.size > 0 {
		return context.Cause(ctx)
	}
	return nil
}

func (s *Stream) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = err
	s.reader.signal()
}

// Append adds an event, and reports whether the stream was still open.
func (s *Stream) Append(data []byte) bool { return s.add([][]byte{data}, false) }

// Close ends the stream with these events, which are stored all or none.
func (s *Stream) Close(last ...[]byte) { s.add(last, true) }

func (s *Stream) add(events [][]byte, last bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addLocked(events, last, false)
}

func (s *Stream) addLocked(events [][]byte, last, spare bool) bool {
	if !s.closed.IsZero() {
		return false
	}
	for _, data := range events {
		e := event{data: data}
		if spare {
			e.spare, s.spare = len(data), s.spare+len(data)
		}
		s.events = append(s.events, e)
		s.resize(len(data) + eventOverhead)
	}
	for s.size-s.spare > s.limit && len(s.events) > 1 {
		s.dropUpTo(s.first + 1)
	}
	if last {
		s.closed = time.Now()
	}
	if s.changed(); !s.heldBack() {
		s.reader.signal()
	}
	return true
}

func (s *Stream) changed() {
	if s.backup != nil && !s.abandoned {
		s.backup.note(s)
	}
}

// heldBack reports whether events wait until they are in Redis.
func (s *Stream) heldBack() bool {
	return s.backup != nil && s.store != nil && !s.backup.failing.Load()
}

func (s *Stream) wakeReader() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reader.signal()
	s.move()
}

// await lets go of the lock until happened says so or ctx ends. That is asked again after each move.
func (s *Stream) await(ctx context.Context, happened func() bool) {
	for !happened() && ctx.Err() == nil {
		if s.moved == nil {
			s.moved = make(chan struct{})
		}
		moved := s.moved
		s.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
}

func (s *Stream) move() {
	if s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
}

// markSent notes that the client has, or is being sent, the events before an offset.
func (s *Stream) markSent(offset int) {
	now := time.Now()
	for i := max(s.sent, s.first); i < offset; i++ {
		e := &s.events[i-s.first]
		e.sent, e.spare, s.spare = now, 0, s.spare-e.spare
	}
	switch s.sent = offset; {
	case s.store == nil:
		s.dropUpTo(s.sent)
	case s.ledger != nil && s.sent-s.first > 2*keptEvents:
		s.dropUpTo(s.sent - keptEvents)
	}
	s.move()
}

func (s *Stream) end() int { return s.first + len(s.events) }

// data appends the events between two offsets.
func (s *Stream) data(all [][]byte, from, to int) [][]byte {
	for _, e := range s.events[from-s.first : to-s.first] {
		all = append(all, e.data)
	}
	return all
}

// Attended reports whether the stream has a reader. A channel counts as having one between two polls too.
func (s *Stream) Attended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reader != nil || s.ledger != nil
}

// Read returns a reader for the events that were never sent, and whether they are all still there.
func (s *Stream) Read() (_ *Reader, whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	whole = s.sent >= s.first
	return s.attach(max(s.sent, s.first)), whole
}

// Resume returns a reader for all that followed one of the stream's events.
func (s *Stream) Resume(eventID string) (*Reader, error) {
	id, offset, ok := ParseEventID(eventID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ok || id != s.id || offset < s.first || offset > s.end() {
		return nil, ErrGone
	}
	return s.attach(offset), nil
}

func (s *Stream) attach(offset int) *Reader {
	s.reader.signal()
	s.reader, s.sent = &Reader{stream: s, Name: s.id, offset: offset, ready: wire.NewSignal()}, offset
	return s.reader
}

func (s *Stream) resize(bytes int) {
	if s.size += bytes; s.store != nil {
		s.store.account(bytes)
	}
}

func (s *Stream) dropUpTo(offset int) {
	n := min(max(offset-s.first, 0), len(s.events))
	freed := 0
	for _, e := range s.events[:n] {
		freed, s.spare = freed+len(e.data)+eventOverhead, s.spare-e.spare
	}
	clear(s.events[:n])
	s.events, s.first = s.events[n:], s.first+n
	if s.resize(-freed); n > 0 && s.store != nil {
		s.changed()
	}
}

func (s *Stream) bytes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

func (s *Stream) sentWhole() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed.IsZero() && s.sent == s.end()
}

// shed frees what was sent, and with unsentToo also what no reader is waiting for.
func (s *Stream) shed(unsentToo bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dropUpTo(s.sent); unsentToo && s.reader == nil {
		s.dropUpTo(s.end())
	}
}

// expire frees what was sent before a time, and reports whether the stream had ended by then.
func (s *Stream) expire(before time.Time) bool {
	s.mu.Lock()
	recent := slices.IndexFunc(s.events, func(e event) bool { return e.sent.IsZero() || e.sent.After(before) })
	if recent < 0 {
		recent = len(s.events)
	}
	if s.dropUpTo(min(s.first+recent, s.sent)); s.closed.IsZero() {
		s.changed() // or its log would expire
	}
	over := !s.closed.IsZero() && s.closed.Before(before) && s.reader == nil
	s.mu.Unlock()
	if over {
		s.forget()
	}
	return over
}

// forget takes the stream out of the store's account. A reader that it has can finish.
func (s *Stream) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store != nil {
		s.store.account(-s.size)
		s.store = nil
		s.changed()
		s.reader.signal()
		s.move()
	}
}
