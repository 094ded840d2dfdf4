package session

import (
	"context"
	"strconv"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Reader follows a stream for one connection. It is not safe for concurrent use.
type Reader struct {
	// Name starts the ids of its events. It is empty if the stream cannot be resumed.
	Name string

	stream *Stream
	offset int
	ready  wire.Signal
}

func (r *Reader) signal() {
	if r != nil {
		r.ready.Raise()
	}
}

// Ready yields when Next may have something new to say.
func (r *Reader) Ready() <-chan struct{} { return r.ready }

// Begin blocks until the stream could be resumed on any replica, or ctx ends.
func (r *Reader) Begin(ctx context.Context) {
	waiting := func(s *Stream) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.heldBack() && !s.copied.begun && s.reader == r
	}
	for ctx.Err() == nil && waiting(r.stream) {
		select {
		case <-r.ready:
		case <-ctx.Done():
		}
	}
}

// Next appends the waiting events to batch without blocking, and reports whether
// they are the last. It returns them again until they are confirmed.
func (r *Reader) Next(batch [][]byte) (_ [][]byte, last bool, err error) {
	s := r.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.reader != r:
		return nil, false, ErrReplaced
	case s.failed != nil:
		return nil, false, s.failed
	case r.offset < s.first:
		return nil, false, ErrGone
	}
	end, last := s.end(), !s.closed.IsZero()
	if s.heldBack() {
		end, last = max(s.copied.end, r.offset), s.copied.whole
	}
	s.shown = max(s.shown, end)
	return s.data(batch, r.offset, end), last, nil
}

// Finished reports whether the stream has ended, with nothing left to read.
func (r *Reader) Finished() bool {
	batch, last, _ := r.Next(nil)
	return last && len(batch) == 0
}

// AppendID appends the id of the nth event that Next returned, counting from 1, or
// with 0 of the place before them. It appends nothing if the stream cannot be resumed.
func (r *Reader) AppendID(b []byte, n int) []byte {
	if r.Name == "" {
		return b
	}
	return strconv.AppendInt(append(append(b, r.Name...), '-'), int64(r.offset+n), 10)
}

// Resumable reports whether the stream's events have ids.
func (r *Reader) Resumable() bool { return r.Name != "" }

// Confirm notes that the next n events were written to the connection.
func (r *Reader) Confirm(n int) {
	s := r.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.offset += n; s.reader == r {
		s.markSent(r.offset)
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
