package gateway

import (
	"context"
	"errors"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// afar is the way to what the gateways of other replicas hold: parked calls, and listeners.
type afar struct {
	unpark *cluster.Forwarder
	notify *cluster.Topic[toOwner[wire.Notification]]
	ask    *cluster.Service[toOwner[wire.Questions], wire.Answers]
}

// toOwner is what a private link says outside any call.
type toOwner[T any] struct {
	Server   string
	Owner    wire.Owner
	Body     T
	ModelToo bool
}

// ticketMember carries the ticket for the next round in a result, between replicas.
const ticketMember = wire.Product + "/ticket"

func newAfar(g *Gateway) afar {
	return afar{
		unpark: cluster.NewForwarder(g.cluster, "unpark", func(ctx context.Context, ticket string, req *wire.Request, peer wire.Peer) (wire.Result, error) {
			if err := g.admit(req.Caller.User()); err != nil {
				return wire.Result{}, err
			}
			defer g.dismiss(req.Caller.User())
			// The round is recorded by the replica that took it.
			result, next, err := g.newExchange(req, peer).unpark(ctx, ticket)
			result.Fields = result.Fields.With(ticketMember, wire.Quote(next))
			return result, err
		}),
		notify: cluster.NewTopic(g.cluster, "owner.notify", func(_ cluster.Replica, m toOwner[wire.Notification]) {
			(&ownerPeer{g, m.Server, m.Owner}).notifyHere(m.Body)
		}),
		ask: cluster.NewService(g.cluster, "owner.ask", func(ctx context.Context, _ cluster.Replica, m toOwner[wire.Questions]) (wire.Answers, error) {
			return (&ownerPeer{g, m.Server, m.Owner}).askHere(ctx, m.Body, m.ModelToo)
		}),
	}
}

var errParkedLost = wire.Failuref(wire.OutcomeUnknown,
	"the gateway replica on which the call waited for your answer has stopped, and the call was lost with it: outcome unknown")

// unparkAt is unpark for a call that may wait on another replica.
func (x *exchange) unparkAt(ctx context.Context, holder cluster.Replica, ticket string) (wire.Result, string, error) {
	if holder == x.g.cluster.Self() {
		x.clock.Start(wire.ForServer)
		defer x.clock.Stop(wire.ForServer)
		return x.unpark(ctx, ticket)
	}
	out := *x.req
	out.Clock = &x.clock
	result, err := x.g.afar.unpark.Forward(ctx, holder, ticket, &out, x.peer)
	if errors.Is(err, cluster.ErrMoved) {
		err = errParkedLost
	}
	ticket, result.Fields = result.Fields.Text(ticketMember), result.Fields.Without(ticketMember)
	return result, ticket, err
}
