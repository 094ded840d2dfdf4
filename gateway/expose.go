package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/omni"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// namesOwn reports whether the request is for a tool or a prompt that its profile has of its own.
func (x *exchange) namesOwn(kind wire.Kind) bool {
	if x.req.Profile == "" || x.req.Via != "" {
		return false
	}
	profile := x.g.now().Profiles[x.req.Profile]
	return profile != nil && slices.Contains(omni.Names(profile.Expose, kind), x.req.Params.Text("name"))
}

func (x *exchange) getOwnPrompt(ctx context.Context) (wire.Result, error) {
	x.settle(ctx, x.g.listable)
	if x.call.Name == omni.ToolHints {
		return omni.Prompt(x.call.Name, omni.Hints(x.view().ToolServers())), nil
	}
	return omni.Prompt(x.call.Name, x.view().Instructions()), nil
}

func (x *exchange) callOwnTool(ctx context.Context) (wire.Result, error) {
	arguments := x.req.Params.Child("arguments")
	// Another tool's arguments belong in its own record, where the rules for masking them apply.
	x.call.Arguments = slices.DeleteFunc(slices.Clone(arguments), func(m wire.Member) bool {
		return !slices.Contains([]string{"query", "limit", "name", "request", "tool"}, m.Name)
	}).Value()
	if x.req.Params.Has("task") && !x.req.Client.Modern() {
		return wire.Result{}, wire.ErrNoTask
	}
	switch x.call.Name {
	case omni.Discover:
		return x.discover(ctx, arguments)
	case omni.Describe:
		return x.describeTool(ctx, arguments)
	case omni.Execute:
		return x.execute(ctx, arguments)
	}
	return x.omni(ctx, arguments)
}

// text returns an argument that must be text, and not be empty.
func (x *exchange) text(arguments wire.Object, name string) (string, error) {
	switch text := arguments.Text(name); {
	case strings.TrimSpace(text) == "":
		return "", omni.Mistake("%s needs the argument %q, as text", x.call.Name, name)
	case len(text) > omni.LongestRequest:
		return "", wire.Limited("%q can have %d bytes", name, omni.LongestRequest)
	default:
		return text, nil
	}
}

// find returns the caller's tools that fit a request best.
func (x *exchange) find(ctx context.Context, request string, limit int) []omni.Tool {
	x.settle(ctx, x.g.listable)
	embedder := x.g.now().embedder
	if embedder != nil {
		x.clock.Start(wire.ForServer)
		defer x.clock.Stop(wire.ForServer)
	}
	return x.view().Find(ctx, embedder, request, limit)
}

func (x *exchange) discover(ctx context.Context, arguments wire.Object) (wire.Result, error) {
	query, err := x.text(arguments, "query")
	if err != nil {
		return wire.Result{}, err
	}
	limit := float64(omni.DefaultLimit)
	if given := arguments.Get("limit"); given != nil && given.Kind() != 'n' {
		if limit, err = strconv.ParseFloat(strings.Trim(string(given), `"`), 64); err != nil || !(limit >= 1) {
			return wire.Result{}, omni.Mistake(`"limit" must be a number from 1 to %d`, omni.MaxLimit)
		}
	}
	if x.g.now().embedder != nil { // which is given the query
		if err := x.begin(); err != nil {
			return wire.Result{}, err
		}
	}
	return omni.Found(x.find(ctx, query, int(min(limit, omni.MaxLimit)))), nil
}

func (x *exchange) describeTool(ctx context.Context, arguments wire.Object) (wire.Result, error) {
	name, err := x.text(arguments, "name")
	if err != nil {
		return wire.Result{}, err
	}
	x.settle(ctx, x.g.listable)
	view := x.view()
	switch route := view.ResolveForModel(name); {
	case slices.Contains(omni.Names(view.Expose(), wire.Tool), name) && !route.Allowed:
		return wire.Result{}, omni.Mistake("%s is in your list of tools, with its schema", name)
	case route.Refusal != "":
		return wire.Result{}, cannotUse(wire.Tool, name, route)
	case !route.Allowed || route.Item == nil:
		return wire.Result{}, x.withSimilar(ctx, x.unknown(wire.Tool, name, route.Choices, route.Reason), name)
	default:
		return omni.Described(view.Tool(route.Item)), nil
	}
}

// withSimilar makes the refusal of an unknown name one that a model gets to read, with the tools that it may have meant.
func (x *exchange) withSimilar(ctx context.Context, e *wire.Error, name string) *wire.Error {
	const similar, longest = 5, 300
	e = e.Because(e.Outcome, cmp.Or(e.Reason, e.Message))
	e.Message, e.Failure = e.Message+omni.Instead(x.view().Find(ctx, nil, name[:min(len(name), longest)], similar), x.req.Via), true
	return e
}

// inner returns the request for a call that one of the profile's own tools makes.
func (x *exchange) inner(pick omni.Pick) *wire.Request {
	inner := *x.req
	inner.Params = inner.Params.With("name", wire.Quote(pick.Tool)).With("arguments", pick.Arguments)
	inner.Via, inner.Header = x.req.Params.Text("name"), nil // the client cannot know what to repeat in headers
	return &inner
}

// readPick reads a call from the arguments of one of the profile's own tools, which have its name under key.
func (x *exchange) readPick(arguments wire.Object, key string, others ...string) (pick omni.Pick, err error) {
	if pick.Tool, err = x.text(arguments, key); err != nil {
		return pick, err
	}
	// To leave them out would run the tool without what the model has meant to give it.
	if stray := arguments.Without(append(others, key, "arguments")...); len(stray) > 0 {
		return pick, omni.Mistake(`the tool has not run: %.100q is no argument of %s, so put the tool's own into "arguments"`, stray[0].Name, x.call.Name)
	}
	pick.Arguments, err = wire.ModelArguments(arguments.Get("arguments"), x.g.now().Limits.MessageDepth)
	return pick, err
}

// execute turns the exchange into the call that it names, which then has its one record.
func (x *exchange) execute(ctx context.Context, arguments wire.Object) (wire.Result, error) {
	pick, err := x.readPick(arguments, "name")
	if err != nil {
		return wire.Result{}, err
	}
	x.req, x.call.Name, x.call.Arguments = x.inner(pick), pick.Tool, pick.Arguments
	return x.use(ctx, wire.Tool)
}

// checkInner refuses such a call if its arguments do not fit its tool.
func (x *exchange) checkInner() error {
	if x.req.Via == "" {
		return nil
	}
	name := x.req.Params.Text("name")
	switch err := x.route.Item.Schema().Check(name, x.req.Params.Get("arguments")); {
	case !errors.Is(err, omni.ErrUnchecked):
		return err
	case x.req.Via == omni.Omni:
		return omni.Mistake("the tool %s has not run, since these arguments cannot be checked against its schema", name)
	}
	return nil
}

// needsConfirming reports whether a model has picked a tool that may change things.
func (x *exchange) needsConfirming() bool { return x.req.Via == omni.Omni && !x.route.Item.ReadOnly() }
