package gateway

import (
	"context"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Subscriber runs one resources/subscribe request, and tells whether it took hold.
type Subscriber struct {
	updated func(wire.Notification)
	outcome chan error
}

// NewSubscriber returns a Subscriber that gives changes of its resource to updated.
func NewSubscriber(updated func(wire.Notification)) *Subscriber {
	return &Subscriber{updated, make(chan error, 2)}
}

// Run blocks for as long as the subscription lasts.
func (s *Subscriber) Run(ctx context.Context, g *Gateway, req *wire.Request) {
	_, err := g.Handle(ctx, req, s)
	s.outcome <- err
}

// Outcome blocks until the subscription is acknowledged or has failed. It can be called once.
func (s *Subscriber) Outcome() error { return <-s.outcome }

// Notify implements [wire.Peer].
func (s *Subscriber) Notify(n wire.Notification) {
	switch n.Method {
	case wire.Acknowledged:
		s.outcome <- nil
	case wire.Updated, wire.TaskChanged:
		s.updated(n)
	}
}

// Ask implements [wire.Peer].
func (*Subscriber) Ask(context.Context, wire.Questions) (wire.Answers, error) {
	return nil, wire.ErrNoClient
}
