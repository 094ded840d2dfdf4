package gateway

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// relay is the Peer that a server gets: the path, in the other direction.
type relay struct {
	x      *exchange
	client wire.Peer
	asked  atomic.Bool
}

func (r *relay) Notify(n wire.Notification) {
	x := r.x
	switch n.Method {
	case wire.Acknowledged:
		if _, failed := x.record(wire.Result{}, nil); failed != nil {
			x.permit.end(errUnrecorded)
			return
		}
	case wire.Updated:
		if len(x.g.now().Cache) > 0 {
			x.g.results.outdate(x.route.Server.Key)
		}
		// It may name a part of what was subscribed to, and that part may be hidden.
		switch uri := n.Params.Text("uri"); {
		case !x.decide(uri).Allowed:
			return
		case uri == x.route.Name:
			n.Params = n.Params.With("uri", x.req.Params.Get("uri"))
		default:
			n.Params = n.Params.With("uri", wire.Quote(x.g.catalog.Names().URI(x.route.Server, uri)))
		}
	case wire.TaskStatus, wire.TaskChanged:
		if !x.relaysTasks() || !x.view().Direct(x.route.Server.Key, wire.Tool, x.route.Name).Allowed {
			return
		}
		n.Params = x.mapTask(n.Params)
	}
	n.Params = x.mapRelatedTask(n.Params)
	r.client.Notify(n)
}

// Ask gives each question a record of its own, under the call's id. The gateway's
// model takes the sampling that the client cannot, if the server is allowed that or the gateway itself asks.
func (r *relay) Ask(ctx context.Context, questions wire.Questions) (_ wire.Answers, err error) {
	x, keys, model := r.x, questions.Keys(), r.x.g.now().model
	r.asked.Store(true)
	x.clock.Start(wire.ForPerson)
	defer x.clock.Stop(wire.ForPerson)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(x.g.ctx, func() { cancel(ErrStopping) })() // it may belong to no request
	parts, forClient := map[string]*exchange{}, wire.Questions{}
	for _, key := range keys {
		q := questions[key]
		parts[key] = x.question(q)
		defer parts[key].release()
		if q.Guessed {
			parts[key].note = "the server did not say which of the user's running calls asks"
		}
		switch refusal := x.req.Client.Capabilities.Check(wire.Questions{key: q}); {
		case refusal == nil:
			forClient[key] = wire.Question{Method: q.Method, Params: x.mapRelatedTask(q.Params)}
		case q.Method != wire.Sample || x.route.Server != nil && !x.route.Server.LLM || model == nil:
			err = refusal
		}
	}
	for i := 0; i < len(keys) && err == nil; i++ {
		err = parts[keys[i]].begin()
	}
	answers := wire.Answers{}
	if err == nil && len(forClient) > 0 {
		var given wire.Answers
		given, err = r.client.Ask(ctx, forClient)
		for key, answer := range given {
			answers[key] = restoreRelatedTask(answer, questions[key])
		}
	}
	var unrecorded error
	for _, key := range keys {
		if err == nil && answers[key] == nil {
			answers[key], parts[key].note, err = model.Sample(ctx, x.req.Caller.User(), questions[key].Params.Value())
		}
		unrecorded = errors.Join(unrecorded, parts[key].recordAnswer(answers[key], err))
	}
	if unrecorded != nil {
		return nil, errUnrecorded
	}
	return answers, err
}

// recordAnswer ends a question's record. Of what a user typed it keeps nothing, not
// even a digest, from which a short secret could be guessed.
func (x *exchange) recordAnswer(answer wire.Value, err error) error {
	fields, _ := wire.ParseObject(answer)
	if answer != nil {
		err = nil // it was another question of the round that failed
	}
	if x.call.Method == wire.Elicit {
		x.noteChoice(answer)
		fields = nil
	}
	_, failed := x.record(wire.NewResult(fields...), err)
	return failed
}

// noteChoice records whether the user agreed, if this is the answer to an elicitation.
func (x *exchange) noteChoice(answer wire.Value) {
	switch action, _ := wire.Unquote(wire.Lookup(answer, []string{"action"})); {
	case action != "accept" && action != "decline" && action != "cancel":
	case strings.Contains(x.note, "the user chose "):
		x.note += ", " + action
	default:
		x.note = strings.TrimPrefix(x.note+"; the user chose "+action, "; ")
	}
}
