package session

import (
	"context"
	"sync"

	"github.com/mcpgateway/mcp-gateway/cluster"
)

// Relay lets a client read a stream that another replica writes. The writer's side sends a
// piece only when the last has reached the client, so a slow one is no different from its own.
type Relay[In any] struct {
	follow *cluster.Service[following[In], struct{}]
	push   *cluster.Service[piece, struct{}]

	mu      sync.Mutex
	lastID  uint64
	mirrors map[uint64]*mirror
}

type following[In any] struct {
	Mirror uint64
	In     In
}

// piece is the next events of a stream. The first has none.
type piece struct {
	Mirror uint64
	Stream string
	Offset int
	Events [][]byte
	Last   bool
}

// pieceSize is how much a piece has, unless it is one event.
const pieceSize = 1 << 20

// mirror is the stream that stands for another replica's.
type mirror struct {
	stream *Stream
	opened chan *Reader
	once   sync.Once
}

// NewRelay has this replica serve, under a name, the readers that open returns. It calls done after each.
func NewRelay[In any](c *cluster.Cluster, name string, open func(In) (_ *Reader, done func(), _ error)) *Relay[In] {
	r := &Relay[In]{mirrors: map[uint64]*mirror{}}
	r.push = cluster.NewService(c, name+".push", r.take)
	r.follow = cluster.NewService(c, name, func(ctx context.Context, from cluster.Replica, f following[In]) (struct{}, error) {
		reader, done, err := open(f.In)
		if err != nil {
			return struct{}{}, err
		}
		defer done()
		defer reader.Close()
		return struct{}{}, r.send(ctx, from, f.Mirror, reader)
	})
	return r
}

func (r *Relay[In]) send(ctx context.Context, to cluster.Replica, mirror uint64, reader *Reader) (err error) {
	for p := (piece{Mirror: mirror, Stream: reader.stream.id, Last: reader.Finished()}); ; {
		p.Offset = reader.offset
		if _, err := r.push.Call(ctx, to, p); err != nil {
			return err
		}
		if reader.Confirm(len(p.Events)); p.Last {
			return nil
		}
		for {
			if p.Events, p.Last, err = reader.Next(nil); err != nil {
				return err
			} else if len(p.Events) > 0 || p.Last {
				break
			}
			select {
			case <-reader.Ready():
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		first := Within(p.Events, pieceSize)
		p.Events, p.Last = first, p.Last && len(first) == len(p.Events)
	}
}

// Within returns as many of the first events as fit in a size, and at least one.
func Within(events [][]byte, size int) [][]byte {
	for n, event := range events {
		if size -= len(event); size < 0 && n > 0 {
			return events[:n]
		}
	}
	return events
}

func (r *Relay[In]) take(ctx context.Context, _ cluster.Replica, p piece) (struct{}, error) {
	r.mu.Lock()
	m := r.mirrors[p.Mirror]
	r.mu.Unlock()
	if m == nil {
		return struct{}{}, ErrReplaced
	}
	m.stream.add(p.Events, p.Last)
	m.once.Do(func() { m.opened <- m.stream.mirror(p.Stream, p.Offset) })
	return struct{}{}, m.stream.awaitSent(ctx)
}

// Open returns a reader for what another replica opens. It is good until ctx ends, which
// must happen. If that replica goes away the reader fails.
func (r *Relay[In]) Open(ctx context.Context, at cluster.Replica, in In) (*Reader, error) {
	m, ended := &mirror{stream: newMirror(), opened: make(chan *Reader, 1)}, make(chan error, 1)
	r.mu.Lock()
	r.lastID++
	id := r.lastID
	r.mirrors[id] = m
	r.mu.Unlock()
	go func() {
		_, err := r.follow.Call(ctx, at, following[In]{id, in})
		r.mu.Lock()
		delete(r.mirrors, id)
		r.mu.Unlock()
		m.stream.fail(err)
		ended <- err
	}()
	select {
	case reader := <-m.opened:
		return reader, nil
	case err := <-ended:
		if err == nil {
			return <-m.opened, nil
		}
		return nil, err
	}
}
