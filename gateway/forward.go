package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream"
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
	find := func(view *catalog.View) (*catalog.View, catalog.Route) {
		if x.req.Via != "" {
			return view, view.With(view.ResolveForModel(shown), from.Get("arguments"))
		} else if wire.Interactive(x.req.Method) {
			return view, view.ResolveCall(kind, shown, from.Get("arguments"))
		}
		return view, view.Resolve(kind, shown)
	}
	view, route := find(x.view())
	if !route.Allowed && route.Refusal == "" {
		if s := view.AccountFor(kind, shown); s != nil && route.Item == nil {
			if err := x.gathered(ctx, s); err != nil {
				x.call.Server, x.call.Name = s.Key, cmp.Or(view.Guess(kind, shown).Name, shown)
				return nil, err
			}
		}
		// It may be about to be listed. What is hidden waits too, so that the two look alike.
		x.settle(ctx, x.g.ready)
		view, route = find(x.view())
	}
	unavailable := func(r catalog.Route) error {
		x.call.Server, x.call.Name = r.Server.Key, r.Name
		if err := x.g.pool.Server(r.Server.Key).Unconnected(ctx); err != nil {
			return err
		}
		return wire.Failuref(wire.OutcomeError, "server %s is unavailable", r.Server.Key)
	}
	if route.Allowed && route.Server.Pin && kind == wire.Tool {
		x.clock.Start(wire.ForServer)
		listed := x.g.pool.Server(route.Server.Key).Listed(ctx)
		if x.clock.Stop(wire.ForServer); !listed {
			return nil, unavailable(route)
		}
		// Even without a wait: new definitions may have come since the view was taken.
		view, route = find(x.view())
	}
	if route.Server == nil && route.Choices == nil {
		if guess := view.Guess(kind, shown); guess.Allowed && x.g.pool.Server(guess.Server.Key).Status().State != upstream.Ready {
			return nil, unavailable(guess)
		}
	}
	if route.Server != nil {
		x.call.Server, x.call.Name = route.Server.Key, route.Name
	}
	switch x.call.Roles = view.Caller.Roles; {
	case route.Refusal != "":
		return nil, cannotUse(kind, shown, route)
	case !route.Allowed && x.req.Via != "":
		return nil, x.withSimilar(ctx, x.unknown(kind, shown, route.Choices, route.Reason), shown)
	case !route.Allowed:
		return nil, x.unknown(kind, shown, route.Choices, route.Reason)
	}
	x.route, x.policy, x.call.Rule = route, view.Policy, route.Reason
	// Nobody is asked to approve, and no cache answers, a call that has no credential.
	if route.Server.Auth.Personal() {
		if err := x.g.pool.Server(route.Server.Key).Prepare(ctx, x.req.Caller); err != nil {
			return nil, err
		}
	}
	return from.With(key, wire.Quote(route.Name)), nil
}

// cannotUse returns the refusal of what the caller may know to be there.
func cannotUse(kind wire.Kind, shown string, route catalog.Route) error {
	return refused("the %s %.300q cannot be used: %s", wire.Kinds[kind].Noun, shown, route.Refusal).Because(wire.OutcomeDenied, route.Reason)
}

// unknown returns the one refusal for what does not exist and for what is hidden.
// Only the audit log tells them apart, by denial.
func (x *exchange) unknown(kind wire.Kind, shown string, choices []string, denial string) *wire.Error {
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
	err := x.takeOffer(ctx)
	out := *x.req
	if err == nil {
		out.Params, err = x.resolve(ctx, kind, x.req.Params)
	}
	if err != nil {
		return wire.Result{}, err
	} else if x.route.Item != nil && x.route.Item.Connects {
		return x.connectTool(ctx)
	}
	arguments := out.Params.Get("arguments")
	if arguments != nil && arguments.Kind() != '{' && arguments.Kind() != 'n' {
		return wire.Result{}, wire.Errorf(wire.CodeInvalidParams, `"arguments" must be an object`)
	}
	if err := x.checkInner(); err != nil {
		return wire.Result{}, err
	}
	if kind == wire.Tool {
		out.Mirrors, out.NeedsTask = x.route.Item.Mirrors(arguments), x.route.Item.NeedsTask
	}
	for _, m := range out.Mirrors {
		if out.Header != nil && !m.Matches(out.Header(m.Header)) {
			return wire.Result{}, wire.Errorf(wire.CodeHeaderMismatch, "the header %s is missing, or differs from the argument that it repeats", m.Header)
		}
	}
	out.Header = nil
	return x.round(ctx, &out)
}

// coverWait is how long a large result that is in memory already waits for room. More could pile up behind it.
const coverWait = 2 * time.Second

// forward gives a request to the route's server, and returns the answer in the names
// that clients know. The intent must have been recorded.
func (x *exchange) forward(ctx context.Context, out *wire.Request, client wire.Peer) (wire.Result, error) {
	if ctx.Err() != nil {
		return wire.Result{}, context.Cause(ctx)
	}
	x.sent.Store(true)
	out.Trace, out.Clock = x.span.Trace, &x.clock
	s, names := x.route.Server, x.g.catalog.Names()
	result, err := x.fetch(ctx, out, client)
	if err == nil && !out.Hold.Cover(ctx, result.Fields.Size(), coverWait) {
		return wire.Result{}, upstream.ErrResultDropped
	}
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Relayed() && x.req.Params.Has("uri") {
		if data, _ := wire.ParseObject(e.Data); data.Text("uri") != "" {
			err = e.WithData(data.With("uri", wire.Quote(names.URI(s, data.Text("uri")))))
		}
	}
	if err == nil && x.req.Method == wire.ReadResource {
		result, err = x.allowedContents(result)
	}
	if err != nil {
		return result, err
	}
	return x.mapTasks(names.MapResult(s, result)), nil
}

// decide says whether the caller may use a resource of the route's server.
func (x *exchange) decide(uri string) policy.Decision {
	return x.view().Direct(x.route.Server.Key, wire.Resource, uri).Decision
}

// allowedContents leaves out the other resources that a read has returned and the caller
// may not use. A lone one is taken for the same under another spelling, unless it is denied.
func (x *exchange) allowedContents(result wire.Result) (wire.Result, error) {
	uris := slices.Collect(result.URIs)
	hidden := func(uri string) bool {
		decision := x.decide(uri)
		return uri != x.route.Name && (decision.Denied || !decision.Allowed && len(uris) > 1)
	}
	if !slices.ContainsFunc(uris, hidden) {
		return result, nil
	}
	contents, _ := wire.ParseArray(result.Fields.Get("contents"))
	contents = slices.DeleteFunc(contents, func(content wire.Value) bool {
		uri, _ := wire.Unquote(wire.Lookup(content, []string{"uri"}))
		return hidden(uri)
	})
	if len(contents) == 0 {
		return wire.Result{}, x.unknown(wire.Resource, x.req.Params.Text("uri"), nil, "the server returned only resources that are not allowed")
	}
	return wire.ParseResult(result.Fields.With("contents", wire.Array(contents)).Value())
}
