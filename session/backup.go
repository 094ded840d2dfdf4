package session

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// backup keeps the streams of calls in Redis, for their clients to resume when this replica
// is gone. An event is sent only once it is there, unless Redis is failing.
type backup struct {
	logs    *cluster.Logs[entry]
	failing atomic.Bool
	wake    wire.Signal
	stop    context.CancelFunc
	writer  sync.WaitGroup

	mu    sync.Mutex
	dirty map[*Stream]struct{}
}

// entry is a part of a stream in its log, and a stored format. The one at position 0 has
// only Owed. Each other stands at the offset that follows it, and the last one further.
type entry struct {
	Owed   []wire.Value `cbor:",omitzero"` // the ids of the requests that the stream answers
	From   int          `cbor:",omitzero"`
	Events [][]byte     `cbor:",omitzero"`
	Last   bool         `cbor:",omitzero"`
}

// copied says how much of a stream its log has.
type copied struct {
	begun, whole bool
	first, end   int
}

func newBackup(c *cluster.Cluster) *backup {
	b := &backup{logs: cluster.NewLogs[entry](c, "stream", ReplayTime+2*sweepInterval), wake: wire.NewSignal(), dirty: map[*Stream]struct{}{}}
	ctx, stop := context.WithCancel(context.Background())
	b.stop = stop
	b.writer.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-b.wake:
			}
			if b.write() != nil {
				wire.Sleep(ctx, cluster.Briefly/4)
			}
		}
		_ = b.write() // there is no one left to try again
	})
	return b
}

func (b *backup) close() {
	if b != nil {
		b.stop()
		b.writer.Wait()
	}
}

// note has a stream's log brought up to date, and kept for another while.
func (b *backup) note(streams ...*Stream) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range streams {
		b.dirty[s] = struct{}{}
	}
	b.wake.Raise()
}

func (b *backup) noted(forget bool) []*Stream {
	b.mu.Lock()
	defer b.mu.Unlock()
	streams := slices.Collect(maps.Keys(b.dirty))
	if forget {
		b.dirty = map[*Stream]struct{}{}
	}
	return streams
}

// write stores all that has happened since the last time, in one round trip.
func (b *backup) write() error {
	streams := b.noted(true)
	if len(streams) == 0 {
		return nil
	}
	var changes []cluster.Change[entry]
	reached := make([]copied, len(streams))
	for i, s := range streams {
		changes, reached[i] = s.changes(changes)
	}
	var late sync.WaitGroup
	late.Add(1)
	giveUp := func() {
		b.failing.Store(true)
		for _, s := range slices.Concat(streams, b.noted(false)) {
			s.wakeReader()
		}
	}
	timer := time.AfterFunc(cluster.Briefly, func() {
		defer late.Done()
		giveUp()
	})
	err := b.logs.Write(changes)
	if !timer.Stop() {
		late.Wait()
	}
	if err != nil {
		giveUp()
		b.note(streams...)
		return err
	}
	for i, s := range streams {
		s.mu.Lock()
		s.copied = reached[i]
		s.reader.signal()
		s.mu.Unlock()
	}
	b.failing.Store(false)
	return nil
}

// changes appends what makes the stream's log the same as the stream.
func (s *Stream) changes(all []cluster.Change[entry]) ([]cluster.Change[entry], copied) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, change := copied{true, !s.closed.IsZero(), s.first, s.end()}, cluster.Change[entry]{Name: s.log}
	if s.store == nil || now.whole && len(s.events) == 0 && s.first > 0 {
		change.Delete = true
		return append(all, change), now
	}
	if !s.copied.begun {
		all = append(all, cluster.Change[entry]{Name: s.log, Entry: &entry{Owed: s.owed}})
	}
	if now.first > s.copied.first {
		change.DropTo = now.first + 1
	}
	if from := max(s.copied.end, s.first); from < now.end || now.whole && !s.copied.whole {
		change.Position, change.Entry = now.end, &entry{From: from, Events: s.data(nil, from, now.end), Last: now.whole}
		if now.whole {
			change.Position++
		}
	}
	return append(all, change), now
}

func logName(owner wire.Owner, roles []string, id string) string {
	return nameOf(owner) + string(wire.Strings(roles)) + id
}

// restore returns a reader for what a replica that is gone has left of a stream. Requests
// that it never answered end with an unknown outcome.
func (b *backup) restore(name, id string, offset int) (*Reader, error) {
	head, position, err := b.logs.Read(name, 0)
	if errors.Is(err, cluster.ErrNoEntry) || position > 0 {
		return nil, ErrGone
	}
	var events [][]byte
	for e := (entry{}); err == nil && !e.Last; {
		next := offset + len(events)
		switch e, _, err = b.logs.Read(name, next+1); {
		case errors.Is(err, cluster.ErrNoEntry):
			for _, id := range head.Owed {
				events = append(events, wire.Response(id, wire.Result{}, cluster.ErrLost).Line())
			}
			e.Last, err = true, nil
		case err == nil && (next < e.From || next > e.From+len(e.Events)):
			err = ErrGone
		case err == nil:
			events = append(events, e.Events[next-e.From:]...)
		}
	}
	if err != nil {
		return nil, err
	}
	stream := newMirror()
	stream.add(events, true)
	return stream.mirror(id, offset), nil
}
