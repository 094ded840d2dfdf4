package cluster

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Service is a function that replicas call on each other. A call is never run twice.
type Service[In, Out any] struct {
	cluster *Cluster
	name    string
}

// NewService has this replica serve calls under a name, each in a goroutine of its own.
// A call's context ends when its caller gives up or dies. Errors travel as [wire.Error].
func NewService[In, Out any](c *Cluster, name string, serve func(ctx context.Context, from Replica, in In) (Out, error)) *Service[In, Out] {
	c.handlers[name] = func(ctx context.Context, from Replica, body []byte) ([]byte, error) {
		in, err := decode[In](body)
		if err != nil {
			return nil, err
		}
		out, err := serve(ctx, from, in)
		return encode(out), err
	}
	return &Service[In, Out]{c, name}
}

// Call blocks until another replica has answered. Beside that replica's error and the
// cause of ctx, it fails with [ErrMoved], [ErrUnavailable] or [ErrLost].
func (s *Service[In, Out]) Call(ctx context.Context, to Replica, in In) (out Out, err error) {
	p, err := s.cluster.find(to)
	if err != nil {
		return out, err
	} else if p == nil {
		return out, ErrMoved
	}
	body, err := p.call(ctx, s.name, encode(in))
	if err != nil {
		return out, err
	}
	return decode[Out](body)
}

// Any calls each of [Cluster.Peers] in turn, until one is there and does not fail with declined.
func (s *Service[In, Out]) Any(ctx context.Context, in In, declined error) (none Out, _ error) {
	for _, replica := range s.cluster.Peers() {
		if out, err := s.Call(ctx, replica, in); !errors.Is(err, declined) && !errors.Is(err, ErrMoved) {
			return out, err
		}
	}
	return none, declined
}

// Briefly is how long a replica waits for one whose answer it can do without.
const Briefly = time.Second

// Each calls all of [Cluster.Peers] at once, and returns the answers that come within
// [Briefly]. whole says that none is missing.
func (s *Service[In, Out]) Each(in In) (answers []Out, whole bool) {
	peers, whole := s.cluster.responsive()
	if len(peers) == 0 {
		return nil, whole
	}
	ctx, cancel := context.WithTimeout(s.cluster.ctx, Briefly)
	defer cancel()
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, replica := range peers {
		calls.Go(func() {
			out, err := s.Call(ctx, replica, in)
			mu.Lock()
			defer mu.Unlock()
			if whole = whole && (err == nil || errors.Is(err, ErrMoved)); err == nil {
				answers = append(answers, out)
			}
		})
	}
	calls.Wait()
	return answers, whole
}

// Topic is a kind of message that has no answer. Sending never blocks. What one replica
// sends to another arrives in order, with its calls and answers, unless either dies.
type Topic[T any] struct {
	cluster *Cluster
	name    string
}

// NewTopic has this replica give each message under a name to take, which must not block.
func NewTopic[T any](c *Cluster, name string, take func(from Replica, message T)) *Topic[T] {
	c.handlers[name] = func(_ context.Context, from Replica, body []byte) ([]byte, error) {
		message, err := decode[T](body)
		if err == nil {
			take(from, message)
		}
		return nil, err
	}
	return &Topic[T]{c, name}
}

// Send sends a message to another replica, and reports whether that is known.
func (t *Topic[T]) Send(to Replica, message T) bool {
	p := t.cluster.members.Load().peers[to]
	return p != nil && p.send(&frame{Kind: frameNote, Name: t.name, Body: encode(message)})
}

// Publish sends a message to all other replicas.
func (t *Topic[T]) Publish(message T) {
	if peers := t.cluster.members.Load().peers; len(peers) > 0 {
		note := &frame{Kind: frameNote, Name: t.name, Body: encode(message)}
		for _, p := range peers {
			p.send(note)
		}
	}
}

// Flush waits, [Briefly] at most, until the other replicas have taken all that was sent to them.
func (c *Cluster) Flush() { c.ping.Each(false) }
