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
	failing atomic.Bool // a write is late, or the last has failed
	broken  atomic.Bool // the last has failed
	wake    wire.Signal
	stop    context.CancelFunc
	writer  sync.WaitGroup

	mu    sync.Mutex
	dirty map[*Stream]struct{}
}

// entry is a part of a stream in its log, and a stored format. The one at position 0 has
// only Owed. Each other stands at the offset that follows it, and the last one further. A channel
// also has its newest Ledger first, with Owed, and in From how far the stream had come.
type entry struct {
	Owed   []Owed        `cbor:",omitzero"`
	From   int           `cbor:",omitzero"`
	Events [][]byte      `cbor:",omitzero"`
	Last   bool          `cbor:",omitzero"`
	Ledger *storedLedger `cbor:",omitzero"`
}

type storedLedger struct {
	Roles    []string
	Token    token
	Received uint64
	First    int // the offset of the oldest event that may be read
}

// Owed is a request that a stream answers.
type Owed struct {
	ID     wire.Value
	Method string
	Modern bool `cbor:",omitzero"`
}

// unanswered returns the response to a request whose replica has died.
func (o Owed) unanswered() []byte {
	if o.Method == wire.CallTool {
		result := wire.ToolError(cluster.ErrLost.Message)
		if o.Modern {
			result.Fields = result.Fields.With("resultType", wire.Quote("complete"))
		}
		return wire.Response(o.ID, result, nil).Line()
	}
	return wire.Response(o.ID, wire.Result{}, cluster.ErrLost).Line()
}

// copied says how much of a stream its log has.
type copied struct {
	begun, whole bool
	first, end   int
	version      int  // of a channel's ledger
	doubtful     bool // a write has failed, and may have left more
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
func (b *backup) note(s *Stream) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dirty[s] = struct{}{}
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
	failed, err := b.logs.Write(changes)
	if !timer.Stop() {
		late.Wait()
	}
	b.broken.Store(err != nil)
	for i, s := range streams {
		s.mu.Lock()
		if !failed[s.log] {
			s.copied = reached[i]
		} else if s.copied.doubtful = true; s.store != nil { // or else its log expires
			s.changed()
		}
		s.reader.signal()
		s.move()
		s.mu.Unlock()
	}
	if err != nil {
		giveUp()
	} else {
		b.failing.Store(false)
	}
	return err
}

// changes appends what makes the stream's log the same as the stream.
func (s *Stream) changes(all []cluster.Change[entry]) ([]cluster.Change[entry], copied) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, change := copied{begun: true, whole: !s.closed.IsZero(), first: s.first, end: s.end()}, cluster.Change[entry]{Name: s.log}
	if s.abandoned {
		return all, s.copied
	} else if s.store == nil || now.whole && len(s.events) == 0 && s.first > 0 {
		change.Delete = true
		return append(all, change), now
	}
	if !s.copied.begun {
		all = append(all, cluster.Change[entry]{Name: s.log, Delete: s.copied.doubtful, Entry: &entry{Owed: s.owed}})
	} else if s.copied.doubtful && !s.copied.whole {
		change.DropFrom = s.copied.end + 1
	}
	if now.first > s.copied.first {
		change.DropTo = now.first + 1
	}
	// With no event left, an empty entry shows that there were some.
	if from := max(s.copied.end, s.first); from < now.end || now.whole && !s.copied.whole || change.DropTo > now.end {
		change.Position, change.Entry = now.end, &entry{From: from, Events: s.data(nil, from, now.end), Last: now.whole}
		if now.whole {
			change.Position++
		}
	}
	if all = append(all, change); s.ledger != nil {
		// After the events: a request may then be answered twice, but not never.
		if now.version = s.ledger.version; !s.copied.begun || now.version != s.copied.version {
			all = append(all, cluster.Change[entry]{Name: s.log, Position: -1 - now.version, Entry: s.head(), Supersede: true})
		}
	}
	return all, now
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
			e = entry{From: next, Last: true}
			for _, request := range head.Owed {
				e.Events = append(e.Events, request.unanswered())
			}
			// The client may resume once more, and must not get them again.
			events = append(events, e.Events...)
			_, err = b.logs.Write([]cluster.Change[entry]{{Name: name, Position: next + len(e.Events) + 1, Entry: &e}})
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
