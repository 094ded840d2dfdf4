package gateway

import (
	"context"
	"errors"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// relay is the Peer that a server gets: the path, in the other direction.
type relay struct {
	x      *exchange
	client wire.Peer
}

func (r *relay) Notify(n wire.Notification) {
	x := r.x
	switch n.Method {
	case wire.Acknowledged:
		if _, failed := x.record(wire.Result{}, nil); failed != nil {
			return
		}
	case wire.Updated:
		// It may name a part of what was subscribed to, and that part may be hidden.
		uri := n.Params.Text("uri")
		if uri == x.route.Name {
			n.Params = n.Params.With("uri", x.req.Params.Get("uri"))
		} else if x.allows(uri) {
			n.Params = n.Params.With("uri", wire.Quote(x.g.catalog.URI(x.route.Server, uri)))
		} else {
			return
		}
	}
	r.client.Notify(n)
}

// Ask gives each question a record of its own, under the call's id.
func (r *relay) Ask(ctx context.Context, questions wire.Questions) (answers wire.Answers, err error) {
	parts := map[string]*exchange{}
	for _, key := range questions.Keys() {
		parts[key] = r.x.part(questions[key].Method, questions[key].Params.Value())
		defer parts[key].release()
	}
	if refusal := r.x.req.Client.Capabilities.Check(questions); refusal != nil {
		err = refusal
	}
	for _, key := range questions.Keys() {
		if err == nil {
			err = parts[key].begin()
		}
	}
	if err == nil {
		answers, err = r.client.Ask(ctx, questions)
	}
	var unrecorded error
	for key, part := range parts {
		unrecorded = errors.Join(unrecorded, part.recordAnswer(answers[key], err))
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
	if x.call.Method == wire.Elicit {
		if action := fields.Text("action"); action == "accept" || action == "decline" || action == "cancel" {
			x.note = "the user chose " + action
		}
		fields = nil
	}
	_, failed := x.record(wire.NewResult(fields...), err)
	return failed
}
