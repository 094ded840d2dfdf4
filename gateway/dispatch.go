package gateway

import (
	"context"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func (x *exchange) dispatch(ctx context.Context) (wire.Result, error) {
	if x.req.AboutTask() {
		return x.task(ctx)
	}
	switch x.req.Method {
	case wire.CallTool:
		if x.namesOwn(wire.Tool) {
			return x.callOwnTool(ctx)
		}
		return x.use(ctx, wire.Tool)
	case wire.GetPrompt:
		if x.namesOwn(wire.Prompt) {
			return x.getOwnPrompt(ctx)
		}
		return x.use(ctx, wire.Prompt)
	case wire.ReadResource:
		return x.use(ctx, wire.Resource)
	case wire.Complete:
		return x.complete(ctx)
	case wire.Subscribe:
		return x.subscribe(ctx)
	case wire.Listen:
		return x.listen(ctx)
	case wire.Initialize, wire.Discover:
		return x.greet(ctx), nil
	case wire.SetLogLevel, wire.RootsChanged:
		if err := x.begin(); err != nil {
			return wire.Result{}, err
		}
		x.g.pool.Tell(x.req, x.view().Servers())
		return wire.Result{}, nil
	case wire.Ping, wire.Unsubscribe:
		return wire.Result{}, nil
	}
	for kind, info := range wire.Kinds {
		if x.req.Method == info.List {
			return x.list(ctx, wire.Kind(kind))
		}
	}
	return wire.Result{}, wire.UnknownMethod(x.req.Method)
}

func (x *exchange) view() *catalog.View { return x.g.View(x.req) }

// await blocks until one of the gateway's waits for its servers is over or ctx ends.
func (x *exchange) await(ctx, wait context.Context) {
	if wait.Err() == nil {
		x.clock.Start(wire.ForServer)
		defer x.clock.Stop(wire.ForServer)
		select {
		case <-wait.Done():
		case <-ctx.Done():
		}
	}
}

// settle also waits for the changes that the caller's own links have announced.
func (x *exchange) settle(ctx, wait context.Context) {
	x.clock.Start(wire.ForServer)
	defer x.clock.Stop(wire.ForServer)
	x.await(ctx, wait)
	x.gather(ctx)
	x.g.pool.Settle(ctx, x.req.Owner())
}

// What the gateway declares does not depend on its servers, which come and go.
const commonCapabilities = `"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}`

func capabilities(version string) wire.Value {
	const apps = `"io.modelcontextprotocol/ui":{}`
	switch version {
	case wire.ModernVersion:
		return wire.Value(`{` + commonCapabilities + `,"extensions":{` + apps + `,"` + wire.TasksExtension + `":{}}}`)
	case wire.LegacyVersion:
		return wire.Value(`{` + commonCapabilities + `,"extensions":{` + apps + `},"tasks":{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}}`)
	}
	return wire.Value(`{` + commonCapabilities + `}`)
}

func (x *exchange) greet(ctx context.Context) wire.Result {
	x.await(ctx, x.g.listable)
	x.gather(ctx)
	x.note = x.req.Caller.Remark
	fields := wire.Object{wire.Field("supportedVersions", wire.Strings(wire.Versions)), wire.Field("capabilities", capabilities(x.req.Client.Version))}
	if x.req.Method == wire.Initialize {
		fields = append(fields, wire.Field("serverInfo", wire.Identity()))
		fields[0] = wire.Text("protocolVersion", x.req.Client.Version)
	}
	if instructions := x.view().Instructions(); instructions != "" {
		fields = append(fields, wire.Text("instructions", instructions))
	}
	return wire.NewResult(fields...)
}

func (x *exchange) list(ctx context.Context, kind wire.Kind) (wire.Result, error) {
	if x.req.Params.Text("cursor") != "" {
		return wire.Result{}, wire.Errorf(wire.CodeInvalidParams, "unknown cursor: the gateway's lists have one page")
	}
	x.settle(ctx, x.g.listable)
	view := x.view()
	if unknown := view.UnknownTools(); kind == wire.Tool && unknown != nil {
		x.note = "unknown in allowed_tools: " + strings.Join(unknown, ", ")
	}
	return view.List(kind, x.req.Client.Modern()), nil
}
