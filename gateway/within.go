package gateway

import (
	"context"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// What a built-in learns this way is for one caller and one moment, so its result is not cached.
var _ builtin.Path = (*relay)(nil)

func (r *relay) MayRead() func(uri string) bool {
	r.asked.Store(true)
	view := r.x.view()
	return func(uri string) bool { return view.Direct(r.x.route.Server.Key, wire.Resource, uri).Allowed }
}

func (r *relay) CallTool(ctx context.Context, name string, arguments wire.Value) (wire.Result, error) {
	r.asked.Store(true)
	x := r.x
	arguments, err := wire.ModelArguments(arguments, x.g.now().Limits.MessageDepth)
	if err != nil {
		return wire.Result{}, err
	}
	inner := *x.req
	inner.Params, inner.Meta, inner.Header = wire.Object{wire.Text("name", name), wire.Field("arguments", arguments)}, nil, nil
	inner.Hold = x.req.Hold.Another() // the result goes to the worker, and not to the client
	defer inner.Hold.Release()
	inner.Via, inner.CallID, inner.Began, inner.Trace = wire.Script, x.callID(), time.Now(), x.span.Trace
	if inner.Client.Modern() { // a script has no rounds, so its questions go to the client as its own call's
		inner.Client.Version = wire.LegacyVersion
	}
	return x.g.Handle(ctx, &inner, r.client)
}
