package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// resolve finds what the member of from that names an item of this kind leads to,
// and decides whether the caller may use it. It returns from with the server's own name.
func (x *exchange) resolve(ctx context.Context, kind wire.Kind, from wire.Object) (wire.Object, error) {
	key := "name"
	if kind.HasURI() {
		key = "uri"
	}
	shown := from.Text(key)
	if x.call.Name = shown; shown == "" {
		return nil, wire.Errorf(wire.CodeInvalidParams, "%s needs a %q that is a string and not empty", x.req.Method, key)
	}
	route := x.view().Resolve(kind, shown)
	if !route.Allowed {
		// It may be about to be listed. What is hidden waits too, so that the two look alike.
		await(ctx, x.g.ready)
		x.g.pool.Settle(ctx, x.req.Owner())
		route = x.view().Resolve(kind, shown)
	}
	if route.Server != nil {
		x.call.Server, x.call.Name = route.Server.Key, route.Name
	}
	if !route.Allowed {
		return nil, x.unknown(kind, shown, route.Choices, route.Reason)
	}
	x.route, x.call.Rule = route, route.Reason
	return from.With(key, wire.Quote(route.Name)), nil
}

// unknown returns the one refusal for what does not exist and for what is hidden.
// Only the audit log tells them apart, by denial.
func (x *exchange) unknown(kind wire.Kind, shown string, choices []string, denial string) error {
	noun := wire.Kinds[kind].Noun
	e := wire.Errorf(wire.CodeInvalidParams, "unknown %s %.300q: it does not exist, or your roles do not allow it", noun, shown)
	if choices != nil {
		e.Message = fmt.Sprintf("several servers have the %s %.300q: use one of %s", noun, shown, strings.Join(choices, ", "))
	} else if kind.HasURI() && x.req.Method != wire.Complete {
		e = e.WithCode(wire.CodeResourceNotFound).WithData(wire.Object{wire.Text("uri", shown)})
	}
	switch {
	case denial != "":
		return e.Because(wire.OutcomeDenied, denial)
	case choices == nil:
		return e.Because(wire.OutcomeError, "no server lists this "+noun)
	}
	return e
}

// use calls a tool, gets a prompt or reads a resource.
func (x *exchange) use(ctx context.Context, kind wire.Kind) (wire.Result, error) {
	out := *x.req
	var err error
	if out.Params, err = x.resolve(ctx, kind, x.req.Params); err != nil {
		return wire.Result{}, err
	}
	arguments := out.Params.Get("arguments")
	if arguments != nil && arguments.Kind() != '{' && arguments.Kind() != 'n' {
		return wire.Result{}, wire.Errorf(wire.CodeInvalidParams, `"arguments" must be an object`)
	}
	if kind == wire.Tool {
		out.Mirrors, out.NeedsTask = x.route.Item.Mirrors(arguments), x.route.Item.NeedsTask
	}
	for _, m := range out.Mirrors {
		if out.Header != nil && !m.Matches(out.Header(m.Header)) {
			return wire.Result{}, wire.Errorf(wire.CodeHeaderMismatch, "the header %s is missing, or differs from the argument that it repeats", m.Header)
		}
	}
	// A task that _meta names was not checked, and may be another user's.
	out.Header, out.Meta = nil, out.Meta.Without(wire.MetaRelatedTask)
	return x.round(ctx, &out)
}

// forward gives a request to the route's server, and returns the answer in the names
// that clients know. The intent must have been recorded.
func (x *exchange) forward(ctx context.Context, out *wire.Request, client wire.Peer) (wire.Result, error) {
	s, names := x.route.Server, x.g.catalog
	result, err := x.g.pool.Server(s.Key).Handle(ctx, out, &relay{x, client})
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Relayed() && x.req.Params.Has("uri") {
		if data, _ := wire.ParseObject(e.Data); data.Text("uri") != "" {
			err = e.WithData(data.With("uri", wire.Quote(names.URI(s, data.Text("uri")))))
		}
	}
	if err != nil {
		return result, err
	}
	return x.mapTasks(names.MapResult(s, result)), nil
}
