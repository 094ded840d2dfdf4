package transport

import (
	"context"
	"errors"
	"net/http"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// receive takes a message of either generation from a channel's client. Unless it is refused, a request
// is answered on the channel. number is 0, or tells a message that is sent again.
func (c *channel) receive(in *inbound, text []byte, number uint64) *refusal {
	in.req.Client, in.req.LogLevel = c.session.Client(), c.session.LogLevel()
	if in.hold(); len(text) > wire.SmallMessage && !in.body.Take(context.Background(), len(text), roomWait) {
		in.name(text)
		return errNoRoom
	}
	refused := c.accept(in, text, number)
	if !in.settling {
		in.release()
	}
	return refused
}

func (c *channel) accept(in *inbound, text []byte, number uint64) *refusal {
	var m *wire.Message
	var b *batch
	var requests []session.Owed
	if wire.Value(text).Kind() == '[' {
		var refused *refusal
		if b, refused = in.parseBatch(text); refused != nil {
			return refused
		}
		requests = b.requests
	} else {
		var err error
		if m, err = in.parse(text); err != nil {
			return badRequest(err)
		} else if m.IsRequest() {
			requests = []session.Owed{idOnly(m)}
			requests[0].Modern = in.namesModern()
		}
	}
	if err := c.begin(requests != nil); err != nil {
		return refusalOf(err)
	}
	debt, err := c.Owe(in.req.Caller, number, requests)
	repeated := errors.Is(err, session.ErrRepeated)
	var unsafe error // why its requests cannot run
	if requests != nil && (err == nil || repeated) {
		unsafe = c.Secure(number)
	}
	var answer func() []byte
	switch {
	case errors.Is(unsafe, cluster.ErrMoved):
		c.Pay(debt, nil)
		err = unsafe
	case repeated:
		err = nil
	case err != nil:
	case b != nil:
		b.refuseRequests(unsafe)
		answer = func() []byte { return c.runBatch(in, b) }
	case unsafe != nil:
		answer = in.refused(unsafe).Line
	case requests != nil:
		answer = c.start(in, m)
	default:
		in.take(c.session, m)
	}
	if answer != nil {
		if c.settle(in, debt, answer); number == 0 && debt != nil && c.Promise(debt) != nil {
			return errInDoubt
		}
		return nil
	} else if c.finish(); err != nil {
		return refusalOf(err)
	}
	return nil
}

// errInDoubt is for a message that is running, and so has its own record.
var errInDoubt = &refusal{http.StatusBadGateway, cluster.ErrLost}

// settle has a debt paid with what answer returns.
func (c *channel) settle(in *inbound, debt *session.Debt, answer func() []byte) {
	var line []byte
	in.settling = true
	workers.run(func() { line = answer() }, func(failure error) {
		if failure != nil {
			line = wire.Response(in.responseID(), wire.Result{}, failure).Line()
		}
		if c.Pay(debt, line); in.req.Method == wire.Initialize {
			c.listen(&in.req)
		}
		in.release()
		c.finish()
	})
}

func (c *channel) runBatch(in *inbound, b *batch) []byte {
	peer := in.legacyPeer(c.session)
	peer.initOn(c.Stream)
	defer peer.mute()
	if responses := b.run(c.session, peer); len(responses) > 0 {
		return arrayOf(responses)
	}
	return nil
}

// start does what must come before the client's next message. What it returns does the rest, and gives the response, if there is one.
func (c *channel) start(in *inbound, m *wire.Message) (answer func() []byte) {
	if err := c.checkRequest(in, m); err != nil {
		return in.refused(err).Line
	}
	ctx, end, done := c.session.Run(m.ID)
	return func() []byte {
		defer done()
		var response *wire.Message
		if in.req.Client.Modern() {
			response = c.runModern(ctx, end, in, m)
		} else {
			response = c.runLegacy(ctx, end, in, m)
		}
		if errors.Is(context.Cause(ctx), session.ErrCancelled) {
			return nil
		}
		return response.Line()
	}
}

func (c *channel) checkRequest(in *inbound, m *wire.Message) error {
	switch {
	case in.namesModern():
		in.introduceModern()
		in.req.Session, in.req.LogLevel = "", 0
		if refused := in.checkModern(m, nil); refused != nil {
			return refused.err
		}
	case m.Method == wire.Initialize:
		if err := in.introduce(m); err != nil {
			return err
		}
		return c.session.SetClient(in.req.Client)
	case in.req.Client.Version == "" && m.Method != wire.Ping:
		return wire.Errorf(wire.CodeInvalidRequest, "start the session with initialize, or name revision %s in _meta", wire.ModernVersion)
	}
	return nil
}

func (c *channel) runLegacy(ctx context.Context, end context.CancelCauseFunc, in *inbound, m *wire.Message) *wire.Message {
	if m.Method == wire.Initialize {
		result, err := in.server.gateway.HandleWithin(ctx, end, &in.req, nil)
		return wire.Response(m.ID, result, err)
	}
	peer := in.legacyPeer(c.session)
	peer.initOn(c.Stream)
	defer peer.mute()
	return in.requestWithin(ctx, end, c.session, m, peer)
}

func (c *channel) runModern(ctx context.Context, end context.CancelCauseFunc, in *inbound, m *wire.Message) *wire.Message {
	peer := &modernPeer{level: in.req.LogLevel}
	peer.initOn(c.Stream)
	defer peer.mute()
	if m.Method == wire.Listen {
		var cancel context.CancelFunc
		ctx, cancel = in.untilExpiry(ctx)
		defer cancel()
		defer context.AfterFunc(c.whileStanding(), cancel)()
		peer.subscription = m.ID
	}
	result, err := in.server.gateway.HandleWithin(ctx, end, &in.req, peer)
	_, response := peer.response(m, result, err)
	return response
}

// postToChannel takes a POST's message to the home of its session.
func (in *inbound) postToChannel(s *session.Session, text []byte, number uint64) *refusal {
	var refused *refusal
	in.body.Release() // it is counted at the home
	err := in.atChannel(in.r.Context(), s, func(c *channel) error {
		// The message outlasts the request, which may yet be tried again or be refused.
		one := &inbound{server: in.server, site: in.site, path: in.path, req: in.req}
		if refused = c.receive(one, text, number); refused == nil {
			return nil
		} else if errors.Is(refused.err, cluster.ErrMoved) {
			return cluster.ErrMoved
		}
		if in.id, in.recorded = one.id, refused == errInDoubt; !in.recorded {
			in.req = one.req
		}
		return nil
	}, func(home cluster.Replica) error {
		answer, err := in.server.afar.post.Call(in.r.Context(), home, posting{in.carried(), text, number})
		if refused = nil; answer.Refusal != nil {
			in.id, in.recorded, refused = answer.ID, true, &refusal{answer.Status, answer.Refusal}
		} else if errors.Is(err, cluster.ErrLost) && number == 0 { // to send it again could run it twice
			refused, err = &refusal{http.StatusBadGateway, err}, nil
		}
		return err
	})
	if err != nil {
		in.name(text)
		return refusalOf(err)
	}
	return refused
}
