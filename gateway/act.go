package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/upstream"
)

// Action is a use of the admin API, as the audit log has it.
type Action struct {
	Needs        []config.Permission
	Server, Name string
	Details      wire.Value
	Routine      bool
	// Finding, unless it is nil, says what an action that went well has found, and whether its record should have that as an error.
	Finding func() (_ string, bad bool)
}

// Act runs do between the two audit entries of an action, if the caller has the permissions
// for it. do's context ends if they lose them.
func (g *Gateway) Act(ctx context.Context, req *wire.Request, a Action, do func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	x := g.newExchange(req, nil)
	defer x.release()
	x.call.Own, x.call.Routine, x.call.Server, x.call.Name, x.call.Arguments = true, a.Routine, a.Server, a.Name, a.Details
	x.permit.end, x.permit.needs = end, a.Needs
	err := g.Permit(req.Caller, a.Needs...)
	if err == nil {
		err = x.begin()
	}
	if err == nil {
		if err = do(ctx); err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}
	if _, own := errors.AsType[*wire.Error](err); err != nil && !own && a.Needs != nil && !errors.Is(err, context.Canceled) {
		err = wire.Errorf(wire.CodeUnavailable, "%v", err) // of the database, about which such a caller may know
	}
	if err == nil && a.Finding != nil {
		finding, bad := a.Finding()
		if x.note = finding; bad {
			_, _ = x.record(wire.Result{}, wire.Errorf(wire.CodeInternal, "%s", x.note)) // finish reports a failure
		}
	}
	_, err = x.finish(wire.Result{}, err)
	return err
}

// RecordOwn is [Gateway.Record] for a step of a sign-in, which has happened. It fails if that cannot be recorded.
func (g *Gateway) RecordOwn(req *wire.Request, a Action, err error) error {
	x := g.newExchange(req, nil)
	x.call.Own, x.call.Routine, x.call.Name, x.call.Arguments = true, a.Routine, a.Name, a.Details
	_, err = x.finish(wire.Result{}, err)
	return err
}

// Permit fails unless the caller has all these permissions.
func (g *Gateway) Permit(c *wire.Caller, needs ...config.Permission) error {
	if len(needs) == 0 {
		return nil
	}
	rules := g.now().policy
	has := rules.Permissions(rules.Assign(c).Roles)
	for _, permission := range needs {
		if !slices.Contains(has, permission) {
			return refused("this needs the permission %s, which none of your roles has", permission)
		}
	}
	return nil
}

// View returns the catalog as a request's caller sees it.
func (g *Gateway) View(req *wire.Request) *catalog.View { return g.catalog.View(req, g.state()) }

// Log returns the audit log.
func (g *Gateway) Log() *audit.Log { return g.log }

// Registry returns the keys, blocks and pins.
func (g *Gateway) Registry() *registry.Mirror { return g.registry }

// Trouble returns what has last gone wrong with a server on this replica.
func (g *Gateway) Trouble(server string) upstream.Trouble { return g.pool.Server(server).Trouble() }

// routine reports whether a client sends such a request by itself, whatever its user does.
func routine(method string) bool {
	switch method {
	case wire.CallTool:
		return false
	case wire.Initialize, wire.Initialized, wire.Discover, wire.Ping, wire.Listen, wire.SetLogLevel, wire.RootsChanged, wire.GetTask, "GET", "DELETE":
		return true
	}
	return strings.HasSuffix(method, "/list")
}
