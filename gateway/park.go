package gateway

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// parking holds the calls that wait for a modern client to come back with answers.
type parking struct {
	mu     sync.Mutex
	calls  map[string]*parked // by ticket, which is good for one round
	counts wire.Tally
}

// parked is a call that can outlive its request. It is the Peer of that call.
type parked struct {
	first  *exchange
	cancel context.CancelCauseFunc
	asks   chan *ask
	done   chan struct{} // closed once result and err are set
	over   chan struct{} // closed once no further round can come
	result wire.Result
	err    error

	// Owned by the round that is running, or else by the ticket.
	open    []*ask
	asked   int
	claimed chan struct{}

	mu    sync.Mutex
	round *exchange           // nil between rounds
	held  []wire.Notification // what came meanwhile
}

// maxHeld is how many of its newest notifications a parked call keeps for the next round.
const maxHeld = 32

// ask is one Ask of a parked call.
type ask struct {
	ctx       context.Context
	suffix    string // keeps its keys apart from those of the call's other asks
	questions wire.Questions
	answers   wire.Answers
	answered  chan struct{}
}

// runParkable runs a call in a goroutine of its own. If the call asks something,
// the result is input_required, and the ticket finds the call again.
func (x *exchange) runParkable(ctx context.Context, run func(context.Context, wire.Peer) (wire.Result, error)) (_ wire.Result, ticket string, _ error) {
	p := &parked{first: x, round: x, asks: make(chan *ask), done: make(chan struct{}), over: make(chan struct{})}
	callCtx, cancel := context.WithCancelCause(x.g.ctx)
	p.cancel = cancel
	own := &permit{req: x.req, call: x, end: cancel}
	x.g.grant(own, x.reviews)
	x.g.work.Go(func() {
		defer close(p.done)
		defer cancel(nil)
		defer x.g.revoke(own)
		p.result, p.err = run(callCtx, p)
	})
	return p.wait(ctx, x)
}

// unpark gives a parked call the answers that this round brings.
func (x *exchange) unpark(ctx context.Context, ticket string) (wire.Result, string, error) {
	responses, err := wire.ParseObject(x.req.Params.Get("inputResponses"))
	if err != nil || slices.ContainsFunc(responses, func(m wire.Member) bool { return m.Value.Kind() != '{' }) {
		return wire.Result{}, "", wire.Errorf(wire.CodeInvalidParams, `"inputResponses" must be an object with an object for each answer`)
	}
	p := x.g.parking.claim(ticket)
	if p == nil {
		return wire.Result{}, "", wire.Errorf(wire.CodeInvalidParams, "the requestState was used already, or its call has ended: make the request again without it")
	}
	close(p.claimed)
	p.setRound(x)
	p.open = slices.DeleteFunc(p.open, func(a *ask) bool {
		for key := range a.questions {
			if answer := responses.Get(key + a.suffix); answer != nil && a.answers[key] == nil {
				a.answers[key] = answer
			}
		}
		if len(a.answers) == len(a.questions) {
			a.answered <- struct{}{}
			return true
		}
		return a.ctx.Err() != nil
	})
	return p.wait(ctx, x)
}

// wait ends a round: with the call's result, or with what it still wants to know.
func (p *parked) wait(ctx context.Context, x *exchange) (wire.Result, string, error) {
	for {
		if len(p.open) == 0 {
			select {
			case a := <-p.asks:
				p.add(a)
			case <-ctx.Done():
				p.cancel(context.Cause(ctx))
				<-p.done
			case <-p.done:
			}
		}
		if len(p.open) == 0 {
			close(p.over)
			return p.result, "", p.err
		}
		questions := p.gather()
		ticket, err := p.park(x)
		if err == nil {
			return wire.NewResult(wire.Text("resultType", "input_required"), wire.Field("inputRequests", questions.Value())), ticket, nil
		}
		p.cancel(err)
		p.open = nil
	}
}

func (p *parked) add(a *ask) {
	p.asked++
	a.suffix, p.open = "-"+strconv.Itoa(p.asked), append(p.open, a)
}

// gather returns all that is unanswered. Questions that a server asks at once arrive
// a moment apart, and go out in one round.
func (p *parked) gather() wire.Questions {
	linger := time.NewTimer(2 * time.Millisecond)
	defer linger.Stop()
	for waiting := true; waiting; {
		select {
		case a := <-p.asks:
			p.add(a)
		case <-linger.C:
			waiting = false
		}
	}
	questions := wire.Questions{}
	for _, a := range p.open {
		for key, q := range a.questions {
			if a.answers[key] == nil {
				questions[key+a.suffix] = q
			}
		}
	}
	return questions
}

func (p *parked) park(x *exchange) (string, error) {
	g, lot, user := x.g, &x.g.parking, x.req.Caller.User()
	lot.mu.Lock()
	defer lot.mu.Unlock()
	if limit := g.now().Limits.ParkedPerUser; lot.counts.Of(user) >= limit {
		return "", wire.Limited("you have %d calls that wait for an answer, which is the limit (limits.parkedPerUser)", limit)
	}
	ticket, claimed := rand.Text(), make(chan struct{})
	p.claimed, lot.calls[ticket] = claimed, p
	lot.counts.Add(user, 1)
	p.setRound(nil)
	g.work.Go(func() {
		var cause error = wire.Cancellation("the client did not come back with an answer (limits.answerTime)")
		select {
		case <-claimed:
			return
		case <-time.After(g.now().Limits.AnswerTime):
		case <-g.ctx.Done():
			cause = ErrStopping
		}
		if lot.claim(ticket) != nil {
			p.abandon(cause)
		}
	})
	return ticket, nil
}

func (lot *parking) claim(ticket string) *parked {
	lot.mu.Lock()
	defer lot.mu.Unlock()
	p := lot.calls[ticket]
	if p != nil {
		delete(lot.calls, ticket)
		lot.counts.Add(p.first.req.Caller.User(), -1)
	}
	return p
}

// abandon cancels the call upstream, and records how it ended, since no round will.
func (p *parked) abandon(cause error) {
	p.cancel(cause)
	close(p.over)
	<-p.done
	last := p.first.part(p.first.call.Method, nil)
	last.note = "the client did not come back for the result"
	_, _ = last.record(p.result, p.err) // there is no one left to refuse
}

func (p *parked) setRound(x *exchange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.round = x; x != nil {
		for _, n := range p.held {
			p.pass(n)
		}
		p.held = nil
	}
}

func (p *parked) Notify(n wire.Notification) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.round != nil {
		p.pass(n)
	} else {
		p.held = append(p.held[max(len(p.held)-maxHeld+1, 0):], n)
	}
}

// pass gives a notification to the round that is running, under that round's token.
func (p *parked) pass(n wire.Notification) {
	x := p.round
	if n.Method == wire.Progress && !x.req.Meta.Has(wire.MetaProgressToken) {
		return
	}
	if n.Method == wire.Progress && x != p.first {
		n.Params = n.Params.With(wire.MetaProgressToken, x.req.Meta.Get(wire.MetaProgressToken))
	}
	x.peer.Notify(n)
}

func (p *parked) Ask(ctx context.Context, questions wire.Questions) (wire.Answers, error) {
	a := &ask{ctx: ctx, questions: questions, answers: wire.Answers{}, answered: make(chan struct{}, 1)}
	select {
	case p.asks <- a:
	case <-p.done:
		return nil, wire.ErrNoClient
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case <-a.answered:
		return a.answers, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-p.over:
	}
	if len(a.answered) > 0 { // the last round brought its answer
		return a.answers, nil
	}
	return nil, wire.Cancellation("the client did not answer")
}
