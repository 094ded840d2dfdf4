package session

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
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
var ErrGone = errors.New("the stream is unknown, no longer has all the events that follow, or began under other roles")

// ErrReplaced ends a reader when another takes over its stream.
var ErrReplaced = errors.New("another connection has taken over the stream")

// Stream is a bounded queue of events, with one reader at a time. Its writers never
// wait: past the bound the oldest events go, and a reader that needed them fails.
type Stream struct {
	id    string // empty if it cannot be resumed
	roles []string
	limit int

	mu     sync.Mutex
	store  *Store // nil unless it is kept for resumption
	events []event
	first  int // how many events came before events[0]
	sent   int // how many were written to a connection
	size   int
	closed time.Time
	reader *Reader
}

type event struct {
	data []byte
	sent time.Time
}

// NewStream returns a stream that cannot be resumed, and so keeps nothing that was sent.
func NewStream(limits config.Limits) *Stream {
	return &Stream{limit: int(limits.MessageSize) + backlog}
}

// Append adds an event, and reports whether the stream was still open.
func (s *Stream) Append(data []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed.IsZero() {
		return false
	}
	s.events = append(s.events, event{data: data})
	s.resize(len(data) + eventOverhead)
	for s.size > s.limit && len(s.events) > 1 {
		s.dropUpTo(s.first + 1)
	}
	s.reader.signal()
	return true
}

// Close ends the stream after the events that it has.
func (s *Stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.IsZero() {
		s.closed = time.Now()
	}
	s.reader.signal()
}

// Attended reports whether the stream has a reader.
func (s *Stream) Attended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reader != nil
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
	offset, ours := strings.CutPrefix(eventID, s.id+"-")
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := strconv.Atoi(offset)
	if !ours || err != nil || n < s.first || n > s.first+len(s.events) {
		return nil, ErrGone
	}
	return s.attach(n), nil
}

func (s *Stream) attach(offset int) *Reader {
	s.reader.signal()
	s.reader, s.sent = &Reader{stream: s, offset: offset, ready: make(chan struct{}, 1)}, offset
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
		freed += len(e.data) + eventOverhead
	}
	clear(s.events[:n])
	s.events, s.first = s.events[n:], s.first+n
	s.resize(-freed)
}

func (s *Stream) bytes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

func (s *Stream) sentWhole() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed.IsZero() && s.sent == s.first+len(s.events)
}

// shed frees what was sent, and with unsentToo also what no reader is waiting for.
func (s *Stream) shed(unsentToo bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dropUpTo(s.sent); unsentToo && s.reader == nil {
		s.dropUpTo(s.first + len(s.events))
	}
}

// expire frees what was sent before a time, and reports whether the stream had ended by then.
func (s *Stream) expire(before time.Time) bool {
	s.mu.Lock()
	recent := slices.IndexFunc(s.events, func(e event) bool { return e.sent.IsZero() || e.sent.After(before) })
	if recent < 0 {
		recent = len(s.events)
	}
	s.dropUpTo(min(s.first+recent, s.sent))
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
	}
}

// Reader follows a stream for one connection. It is not safe for concurrent use.
type Reader struct {
	stream *Stream
	offset int
	ready  chan struct{}
}

func (r *Reader) signal() {
	if r != nil {
		select {
		case r.ready <- struct{}{}:
		default:
		}
	}
}

// Ready yields when Next may have something new to say.
func (r *Reader) Ready() <-chan struct{} { return r.ready }

// Next appends the waiting events to batch without blocking, and reports whether
// they are the last. It returns them again until they are confirmed.
func (r *Reader) Next(batch [][]byte) (_ [][]byte, last bool, err error) {
	s := r.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.reader != r:
		return nil, false, ErrReplaced
	case r.offset < s.first:
		return nil, false, ErrGone
	}
	for _, e := range s.events[r.offset-s.first:] {
		batch = append(batch, e.data)
	}
	return batch, !s.closed.IsZero(), nil
}

// AppendID appends the id of the nth event that Next returned, counting from 1, or
// with 0 of the place before them. It appends nothing if the stream cannot be resumed.
func (r *Reader) AppendID(b []byte, n int) []byte {
	if r.stream.id == "" {
		return b
	}
	return strconv.AppendInt(append(append(b, r.stream.id...), '-'), int64(r.offset+n), 10)
}

// Resumable reports whether the stream's events have ids.
func (r *Reader) Resumable() bool { return r.stream.id != "" }

// Confirm notes that the next n events were written to the connection.
func (r *Reader) Confirm(n int) {
	s, now := r.stream, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.offset += n; s.reader != r {
		return
	}
	for i := max(s.sent, s.first); i < r.offset; i++ {
		s.events[i-s.first].sent = now
	}
	if s.sent = r.offset; s.store == nil {
		s.dropUpTo(s.sent)
	}
}

// Close lets go of the stream.
func (r *Reader) Close() {
	r.stream.mu.Lock()
	defer r.stream.mu.Unlock()
	if r.stream.reader == r {
		r.stream.reader = nil
	}
}
