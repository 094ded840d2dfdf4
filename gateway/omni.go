package gateway

import (
	"context"
	"crypto/sha256"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/omni"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// omniState is the requestState of omni_tool, and a stored format. It has a pick once the model has answered.
type omniState struct {
	Call    string `json:"call"`
	Expires int64  `json:"expires"` // in Unix milliseconds
	omni.Pick
	Inner string `json:"inner,omitzero"` // the state of the call that was picked
}

const pickKey = "pick"

// omni runs one round of omni_tool.
func (x *exchange) omni(ctx context.Context, arguments wire.Object) (result wire.Result, err error) {
	var state omniState
	resumed, named := x.req.Params.Has("requestState"), arguments.Text("tool") != ""
	if resumed {
		if state, err = x.g.omnis.Open(x.req.Params.Text("requestState"), x.omniBinding()); err != nil || time.Now().UnixMilli() > state.Expires {
			return result, errInvalidState
		}
		x.call.CallID = state.Call
	}
	var request string
	switch given := arguments.Get("arguments"); {
	case named:
		state.Pick, err = x.readPick(arguments, "tool", "request")
	case arguments.Has("arguments") && (given.Kind() != '{' || len(arguments.Child("arguments")) > 0):
		err = omni.Mistake(`nothing has run: "arguments" are for the candidate in "tool", so name that, or put the values into "request"`)
	default:
		request, err = x.text(arguments, "request")
	}
	if err == nil {
		err = x.begin()
	}
	if err != nil {
		return result, err
	}
	if state.Tool == "" {
		if state.Pick, result, err = x.pick(ctx, request, resumed); state.Tool == "" && !result.NeedsInput() {
			return result, err
		}
	}
	if state.Tool != "" {
		result, err = x.runPick(ctx, state)
	}
	if err != nil || !result.NeedsInput() {
		return result, err
	}
	state.Call, state.Expires, state.Inner = x.callID(), time.Now().Add(x.g.now().Limits.AnswerTime).UnixMilli(), result.Fields.Text("requestState")
	if named { // the next round brings it again
		state.Pick = omni.Pick{}
	}
	sealed, err := x.g.omnis.Seal(state, x.omniBinding())
	return wire.NewResult(result.Fields.With("requestState", wire.Quote(sealed))...), err
}

func (x *exchange) omniBinding() []byte {
	c := x.req.Caller
	sum := sha256.Sum256(append(wire.Strings([]string{c.Issuer, c.Subject, x.req.Profile}), wire.Canonical(x.req.Params.Get("arguments"))...))
	return sum[:]
}

// pick has a model choose a call for a request. If there is none, the result has the candidates, or the
// question for a modern client. asked says that this round brings that client's answer.
func (x *exchange) pick(ctx context.Context, request string, asked bool) (pick omni.Pick, _ wire.Result, err error) {
	candidates, client := x.find(ctx, request, omni.DefaultLimit), &x.req.Client
	questions := wire.Questions{pickKey: omni.Question(request, candidates)}
	var answers wire.Answers
	var whyNot string
	switch canSample := client.Capabilities.Check(questions) == nil; {
	case len(candidates) == 0:
		whyNot = "no tool was found"
	case asked:
		answers = wire.Answers{pickKey: x.req.Params.Child("inputResponses").Get(pickKey)}
	case canSample && client.Modern():
		result := wire.NewResult(wire.Text("resultType", "input_required"), wire.Field("inputRequests", questions.Value()))
		return pick, result, x.recordRelayed(result)
	case !canSample && x.g.now().model == nil:
		whyNot = "there is no model to choose a tool"
	default:
		switch answers, err = (&relay{x: x, client: x.peer}).Ask(ctx, questions); {
		case ctx.Err() != nil:
			return pick, wire.Result{}, context.Cause(ctx)
		case err != nil && wire.AsError(err).Outcome == wire.OutcomeLimited:
			whyNot = wire.AsError(err).Message
		case err != nil:
			whyNot = "the model did not answer"
		}
	}
	if whyNot == "" {
		pick, whyNot = omni.ReadPick(answers[pickKey], candidates, x.g.now().Limits.MessageDepth)
	}
	if whyNot != "" {
		x.note = "nothing was run, since " + whyNot
		return pick, omni.Candidates(candidates, whyNot), nil
	}
	return pick, wire.Result{}, nil
}

// runPick takes the call along the path, where it has a record of its own.
func (x *exchange) runPick(ctx context.Context, state omniState) (wire.Result, error) {
	inner := x.inner(state.Pick)
	if inner.CallID, inner.Began = x.callID(), time.Now(); state.Inner != "" {
		inner.Params = inner.Params.With("requestState", wire.Quote(state.Inner))
	} else {
		inner.Params = inner.Params.Without("requestState", "inputResponses")
	}
	inner.Trace, x.undigested = x.span.Trace, true
	x.clock.Start(wire.ForServer) // its own exchange has its times
	defer x.clock.Stop(wire.ForServer)
	result, err := x.g.Handle(ctx, inner, x.peer)
	switch {
	case ctx.Err() != nil && err != nil:
		return wire.Result{}, context.Cause(ctx)
	case err != nil && wire.AsError(err).Code == wire.CodeURLElicitation:
		return wire.Result{}, err
	case err != nil: // the caller does not know whose error it would be
		result = wire.ToolError(wire.AsError(err).Message)
	case result.NeedsInput() || result.IsTask():
		return result, nil
	}
	return omni.Picked(result, state.Pick), nil
}
