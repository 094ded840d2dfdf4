package transport

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// legacyPeer is the way back to a session's client: on the request's own stream
// while it has one, and otherwise on the session's GET stream.
type legacyPeer struct {
	reply
	server  *Server
	session *session.Session
	roles   []string
	// forTask says that progress may follow the response, which only starts a task.
	forTask bool
}

func (in *inbound) legacyPeer(s *session.Session) *legacyPeer {
	return &legacyPeer{server: in.server, session: s, roles: in.req.Caller.Roles, forTask: in.req.TakesTasks()}
}

// newLegacyPeer returns that of a POST with these requests.
func (in *inbound) newLegacyPeer(s *session.Session, requests ...session.Owed) *legacyPeer {
	p := in.legacyPeer(s)
	p.init(in, legacyPatience, func() *session.Stream { return s.NewCallStream(p.roles, requests) })
	return p
}

func (p *legacyPeer) deliver(m *wire.Message) bool {
	return p.send(m) || (m.Method != wire.Progress || p.forTask) && p.server.say(p.session, p.roles, m)
}

func (p *legacyPeer) Notify(n wire.Notification) {
	if n.Method != wire.Acknowledged && p.session.LogLevel().Admits(n) {
		p.deliver(n.Message())
	}
}

// Ask sends all the questions at once, and takes their answers in any order.
func (p *legacyPeer) Ask(ctx context.Context, questions wire.Questions) (wire.Answers, error) {
	type pending struct {
		key    string
		id     wire.Value
		answer <-chan *wire.Message
	}
	var open []pending
	defer func() {
		for _, q := range open {
			if len(q.answer) == 0 {
				p.deliver(&wire.Message{Method: wire.Cancelled, Params: wire.Object{wire.Field("requestId", q.id)}})
			}
		}
	}()
	for _, key := range questions.Keys() {
		q := questions[key]
		if q.IsURL() && !q.Params.Has("elicitationId") {
			q.Params = q.Params.With("elicitationId", wire.Quote(rand.Text()))
		}
		id, answer, done := p.session.Expect()
		defer done()
		if !p.deliver(&wire.Message{ID: id, Method: q.Method, Params: q.Params}) {
			return nil, wire.ErrNoClient
		}
		open = append(open, pending{key, id, answer})
	}
	answerTime := p.server.site.Load().Limits.AnswerTime
	ctx, cancel := context.WithTimeoutCause(ctx, answerTime,
		wire.Failuref(wire.OutcomeTimeout, "the client did not answer a question within %v (limits.answerTime)", answerTime))
	defer cancel()
	answers := wire.Answers{}
	for len(open) > 0 {
		select {
		case m := <-open[0].answer:
			answers[open[0].key], open = m.Result.Fields.Value(), open[1:]
			if m.Error != nil {
				// Its text may hold what the user typed.
				return nil, m.Error.Because(wire.OutcomeError, fmt.Sprintf("the client answered with error %d", m.Error.Code))
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-p.session.Context().Done():
			return nil, context.Cause(p.session.Context())
		}
	}
	return answers, nil
}
