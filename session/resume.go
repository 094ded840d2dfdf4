package session

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
)

// keptStreams is how many of a session's streams are kept after they were sent whole.
const keptStreams = 64

// A stream's id is a letter for its kind, randomLength characters, and the replica that writes it.
const (
	callStream, ownStream, channelStream = "c", "g", "m"
	randomLength                         = 12
)

// IsOwn reports whether an event is of a session's own stream, and not of a call's.
func IsOwn(eventID string) bool { return strings.HasPrefix(eventID, ownStream) }

// NewOwnStream returns a stream for what the session hears outside its calls. It ends with this replica.
func (s *Session) NewOwnStream(roles []string) *Stream { return s.newStream(ownStream, roles, nil) }

// NewCallStream returns the stream that answers these requests.
func (s *Session) NewCallStream(roles []string, requests []Owed) *Stream {
	return s.newStream(callStream, roles, requests)
}

// newStream returns a stream that a caller with these roles can resume.
func (s *Session) newStream(kind string, roles []string, requests []Owed) *Stream {
	stream := NewStream(*s.store.limits.Load())
	stream.id, stream.roles = kind+rand.Text()[:randomLength]+string(s.store.cluster.Self()), roles
	if kind != callStream || s.store.backup == nil {
		s.keepStream(stream, "")
		return stream
	}
	for _, r := range requests {
		stream.owed = append(stream.owed, Owed{ID: slices.Clone(r.ID), Method: r.Method}) // and not the request's whole body
	}
	s.keepStream(stream, logName(s.Owner, roles, stream.id))
	return stream
}

// keepStream has a new stream kept for resumption, and in Redis too if there is that and log names its place.
func (s *Session) keepStream(stream *Stream, log string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if stream.store = s.store; log != "" {
		stream.backup, stream.log = s.store.backup, log
	}
	s.store.account(stream.size)
	stream.changed()
	if len(s.streams) >= keptStreams {
		if i := slices.IndexFunc(s.streams[:len(s.streams)-keptStreams+1], (*Stream).sentWhole); i >= 0 {
			s.streams[i].forget()
			s.streams = slices.Delete(s.streams, i, i+1)
		}
	}
	s.streams = append(s.streams, stream)
}

// Resume returns a reader for all that followed an event of a call, whichever replica runs
// it. It fails with [ErrGone] unless it can give all of that, to a caller whose roles have
// not changed. The reader is good until ctx ends, which must happen.
func (s *Session) Resume(ctx context.Context, eventID string, roles []string) (*Reader, error) {
	c, wanted := s.store.cluster, resumption{eventID, roles}
	id, offset, ok := ParseEventID(eventID)
	if !ok || len(id) <= 1+randomLength {
		return nil, ErrGone
	}
	writer := cluster.Replica(id[1+randomLength:])
	if writer == c.Self() || !c.Shared() {
		return s.resumeHere(wanted)
	}
	reader, err := s.store.peers.resume.Open(ctx, writer, about[resumption]{s.Owner, wanted})
	if !errors.Is(err, cluster.ErrMoved) && !errors.Is(err, cluster.ErrLost) {
		return reader, err
	} else if gone, _ := c.Gone(writer); !gone {
		return nil, cluster.ErrUnavailable
	}
	return s.store.backup.restore(logName(s.Owner, roles, id), id, offset)
}

// ParseEventID returns the name of an event's stream, and the offset that follows the event.
func ParseEventID(eventID string) (stream string, offset int, ok bool) {
	stream, number, _ := strings.Cut(eventID, "-")
	n, err := strconv.ParseUint(number, 10, 31)
	return stream, int(n), err == nil
}

func (s *Session) resumeHere(wanted resumption) (*Reader, error) {
	for _, stream := range s.storedStreams() {
		if strings.HasPrefix(wanted.EventID, stream.id) && slices.Equal(stream.roles, wanted.Roles) {
			return stream.Resume(wanted.EventID)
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
