package upstream

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// maxRounds bounds how often one request goes back to a server that wants more input.
const maxRounds = 50

// converse carries a request to its result. A server that needs input for it says
// so in a result or an error, and is called again with the client's answers.
func (l *link) converse(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	var progress *risingProgress
	if req.Meta.Has(wire.MetaProgressToken) {
		progress = &risingProgress{Peer: peer}
		peer = progress
	}
	for round := range maxRounds {
		if round > 0 && progress != nil {
			progress.again.Store(true)
		}
		result, in, err := l.send(ctx, req, peer)
		if round > 0 {
			err = midway(err)
		}
		switch {
		case errorCode(err) == wire.CodeURLElicitation && req.Client.Modern():
			err = visitPages(ctx, err, peer)
		case errorCode(err) == wire.CodeHeaderMismatch && in != nil:
			in.noticeChange() // the tool's schema may name other headers now
			return result, err
		case errorCode(err) == wire.CodeInvalidParams && req.Method == wire.ReadResource && in.modern():
			return result, wire.AsError(err).WithCode(wire.CodeResourceNotFound)
		case err != nil || !result.NeedsInput():
			return result, err
		default:
			var relay bool
			if req, relay, err = l.nextRound(ctx, req, result, peer, round); relay {
				return result, nil
			}
		}
		if err != nil {
			return wire.Result{}, err
		}
	}
	return wire.Result{}, misbehaved(nil, "asked for input more than %d times in one request", maxRounds)
}

// risingProgress drops what a later round repeats of the progress of earlier ones. To
// the client they are one request, whose progress must rise.
type risingProgress struct {
	wire.Peer
	again   atomic.Bool
	mu      sync.Mutex
	highest float64
}

func (p *risingProgress) Notify(n wire.Notification) {
	if n.Method == wire.Progress {
		value, _ := strconv.ParseFloat(string(n.Params.Get("progress")), 64)
		p.mu.Lock()
		repeated := value <= p.highest
		p.highest = max(p.highest, value)
		if p.mu.Unlock(); repeated && p.again.Load() {
			return
		}
	}
	p.Peer.Notify(n)
}

// nextRound returns the request that answers an input_required result, or says to
// relay the result to a client that can make that request itself.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr
func (l *link) nextRound(ctx context.Context, req *wire.Request, result wire.Result, peer wire.Peer, round int) (next *wire.Request, relay bool, err error) {
	if !wire.Interactive(req.Method) {
		return nil, false, misbehaved(nil, "asked for input in a request that cannot have any")
	}
	questions, err := l.questionsIn(result.Fields)
	if err != nil {
		return nil, false, err
	}
	if req.Client.Modern() && req.Client.Capabilities.Check(questions) == nil {
		return nil, true, nil
	}
	retry := *req
	retry.Params = req.Params.Without("inputResponses", "requestState")
	if result.Fields.Has("requestState") {
		retry.Params = retry.Params.With("requestState", result.Fields.Get("requestState"))
	}
	if len(questions) == 0 { // the server only wants to be called again
		wire.Sleep(ctx, backoff(round, courtesyTimeout))
		return &retry, false, context.Cause(ctx)
	}
	answers, err := peer.Ask(ctx, questions)
	retry.Params = retry.Params.With("inputResponses", answers.Value())
	return &retry, false, err
}

// questionsIn returns the inputRequests of a result or a task, if the server may ask them.
func (l *link) questionsIn(fields wire.Object) (wire.Questions, error) {
	questions, err := wire.ParseQuestions(fields.Get("inputRequests"))
	if err != nil {
		return nil, misbehaved(err, "asked for input in a way that cannot be read")
	}
	for _, q := range questions {
		if q.Method == wire.ListRoots && !l.server.config.Roots {
			return nil, misbehaved(nil, "asked for the client's roots, which it is not given without roots: true")
		}
	}
	return questions, nil
}

// withoutRoots drops the roots that a client offers unasked.
func withoutRoots(req *wire.Request) *wire.Request {
	out := *req
	responses, err := wire.ParseObject(req.Params.Get("inputResponses"))
	responses = slices.DeleteFunc(responses, func(response wire.Member) bool {
		answer, err := wire.ParseObject(response.Value)
		return err != nil && response.Value.Kind() == '{' ||
			slices.ContainsFunc(answer, func(m wire.Member) bool { return strings.EqualFold(m.Name, "roots") })
	})
	// What is not an object at all is the server's to refuse.
	if err == nil || req.Params.Get("inputResponses").Kind() == '{' {
		out.Params = req.Params.With("inputResponses", responses.Value())
	}
	return &out
}

// visitPages turns a legacy server's "URL elicitation required" into the questions
// that a modern client expects. It returns nil if the request should be made again.
func visitPages(ctx context.Context, required error, peer wire.Peer) error {
	e, _ := errors.AsType[*wire.Error](required)
	data, _ := wire.ParseObject(e.Data)
	pages, _ := wire.ParseArray(data.Get("elicitations"))
	questions := wire.Questions{}
	for i, page := range pages {
		params, _ := wire.ParseObject(page)
		questions["url-"+strconv.Itoa(i+1)] = wire.Question{Method: wire.Elicit, Params: params}
	}
	if len(questions) == 0 {
		return e.WithCode(wire.CodeInternal)
	}
	answers, err := peer.Ask(ctx, questions)
	for _, answer := range answers {
		if o, _ := wire.ParseObject(answer); o.Text("action") != "accept" {
			declined := wire.Failuref(wire.OutcomeError, "the user did not open the page that the server requires: %s", e.Message)
			declined.Quotes = true
			return declined
		}
	}
	return err
}
