package gateway

import (
	"context"
	"crypto/sha256"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// roundState is what a requestState holds. It is a stored format.
type roundState struct {
	Call      string          `json:"call"`
	Expires   int64           `json:"expires"`            // in Unix milliseconds
	Upstream  wire.Value      `json:"upstream,omitzero"`  // a modern server's own requestState
	Parked    string          `json:"parked,omitzero"`    // the ticket of a call that waits in the gateway
	Replica   cluster.Replica `json:"replica"`            // where it waits, or whose link the server's state came from
	Round     int             `json:"round,omitzero"`     // how many the call has had
	Approval  config.Approval `json:"approval,omitzero"`  // that the call has by the time that it runs
	Confirmed bool            `json:"confirmed,omitzero"` // likewise, by the user of the omni tool
	Span      string          `json:"span,omitzero"`      // the traceparent of its first round
}

// round runs one round of a request that may take several. Each has its own record,
// and is decided anew. A modern server's rounds are relayed with its state sealed,
// and any other call that asks a modern client something is parked.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr
func (x *exchange) round(ctx context.Context, out *wire.Request) (result wire.Result, err error) {
	var state roundState
	if out.Params.Has("requestState") {
		if state, err = x.openState(); err != nil {
			return result, err
		}
		x.sent.Store(true)
		x.span.Link(state.Span)
		x.call.CallID, out.Params = state.Call, out.Params.Without("requestState")
		if state.Upstream != nil {
			out.Params = out.Params.With("requestState", state.Upstream)
		}
		if state.Parked != "" || x.g.cluster.Holding(state.Replica) {
			x.replica, out.Replica = state.Replica, string(state.Replica)
		}
	}
	if err := x.begin(); err != nil {
		return result, err
	}
	var ticket string
	switch client := &x.req.Client; {
	case state.Parked != "":
		result, ticket, err = x.unparkAt(ctx, state.Replica, state.Parked)
	case client.Modern() && client.Capabilities.CanAsk():
		result, ticket, err = x.runParkable(ctx, func(ctx context.Context, client wire.Peer) (wire.Result, error) {
			return x.run(ctx, out, client, state)
		})
	default:
		result, err = x.run(ctx, out, x.peer, state)
	}
	if err != nil || !result.NeedsInput() {
		return result, err
	}
	var upstream wire.Value
	if ticket == "" { // the questions of a parked call have their records
		upstream = result.Fields.Get("requestState")
		if err := x.recordRelayed(result); err != nil {
			return wire.Result{}, err
		}
	}
	replica := x.replica
	if ticket != "" && state.Parked == "" {
		replica = x.g.cluster.Self()
	}
	next := roundState{
		Call: x.callID(), Expires: time.Now().Add(x.g.now().Limits.AnswerTime).UnixMilli(),
		Upstream: upstream, Parked: ticket, Replica: replica, Round: state.Round, Approval: state.Approval, Confirmed: state.Confirmed, Span: state.Span,
	}
	if state.Span == "" && x.span.Recording() {
		next.Span = x.span.Trace.Parent
	}
	if state.Parked == "" {
		next.Round, next.Approval, next.Confirmed = state.Round+1, x.route.Approval, x.needsConfirming()
	}
	sealed, err := x.g.states.Seal(next, x.binding())
	return wire.NewResult(result.Fields.With("requestState", wire.Quote(sealed))...), err
}

// freeRounds is how many rounds one approval, or one count of a limit, is good for.
const freeRounds = 10

// run takes a call through its approval and its limits to its server. A later round needs no approval
// and is not counted again, unless its state was used before or the server would take it for a first.
func (x *exchange) run(ctx context.Context, out *wire.Request, client wire.Peer, state roundState) (wire.Result, error) {
	limits, held, laterRound := x.policy.Limits(&x.route.Query), x.route.Approval != config.NoApproval || x.needsConfirming(), false
	if (held || limits != nil) && state.Round%freeRounds != 0 && (state.Upstream != nil || len(out.Params.Child("inputResponses")) > 0) {
		uses, err := x.g.cluster.Add("round", x.req.Params.Text("requestState"), 1, time.Until(time.UnixMilli(state.Expires))+time.Minute)
		if laterRound = uses == 1; err != nil {
			return wire.Result{}, err
		}
	}
	spend := func() error { return nil }
	if held && (!laterRound || state.Approval != x.route.Approval || x.needsConfirming() && !state.Confirmed) {
		var err error
		if spend, err = x.awaitApproval(ctx, client); err != nil {
			return wire.Result{}, err
		} else if limits, err = x.recheck(); err != nil {
			return wire.Result{}, err
		}
	}
	release, err := x.meter(limits, laterRound)
	if err != nil {
		return wire.Result{}, err
	}
	defer release()
	if err := spend(); err != nil {
		return wire.Result{}, err
	}
	return x.forward(ctx, out, client)
}

// recordRelayed gives each question in a modern server's result a record.
func (x *exchange) recordRelayed(result wire.Result) error {
	questions, _ := wire.ParseQuestions(result.Fields.Get("inputRequests"))
	relayed := wire.NewResult(wire.Text("resultType", "input_required"))
	for _, key := range questions.Keys() {
		if _, failed := x.question(questions[key]).record(relayed, nil); failed != nil {
			return errLateUnrecorded
		}
	}
	return nil
}

var errInvalidState = wire.Errorf(wire.CodeInvalidParams, "invalid requestState: it has expired, was changed, or belongs to another user or request").Because(wire.OutcomeDenied, "")

func (x *exchange) openState() (roundState, error) {
	state, err := x.g.states.Open(x.req.Params.Text("requestState"), x.binding())
	switch {
	case err != nil:
		return state, errInvalidState
	case time.Now().UnixMilli() > state.Expires:
		x.call.CallID = state.Call
		return state, wire.Errorf(wire.CodeInvalidParams, "the requestState has expired (limits.answerTime): make the request again without it")
	}
	return state, nil
}

// binding ties a state to its user, its target and its arguments, however those are spelt.
func (x *exchange) binding() []byte {
	arguments := wire.Canonical(x.route.Query.Args)
	c := &x.call
	sum := sha256.Sum256(append(wire.Strings([]string{c.Issuer, c.Subject, c.Profile, c.Method + x.req.Via, c.Server, c.Name}), arguments...))
	return sum[:]
}
