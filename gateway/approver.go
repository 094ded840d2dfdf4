package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// madeBy reports whether a call is the caller's own, perhaps under another issuer.
func madeBy(a *registry.Approval, c *wire.Caller) bool {
	names := []string{a.Email}
	if a.Subject == c.Subject && (a.Issuer == c.Issuer || a.Issuer == config.OwnIssuer || c.Issuer == config.OwnIssuer) {
		return true
	} else if strings.Contains(a.Subject, "@") {
		names = append(names, a.Subject)
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return name != "" && (strings.EqualFold(name, c.Email) || strings.EqualFold(name, c.Subject))
	})
}

func mayApprove(view *catalog.View, a *registry.Approval) bool {
	q := view.Direct(a.Server, wire.Tool, a.Tool).Query
	return view.Policy.Approves(&policy.Query{
		Server: a.Server, Name: a.Tool, Annotations: q.Annotations, Caller: view.Caller, Args: a.Arguments,
	})
}

// OpenApproval is an approval as one caller sees it.
type OpenApproval struct {
	registry.Approval
	MayDecide bool `json:"mayDecide"`
}

// Approvals returns the open approvals that the caller may decide, and their own. Who administers sees the others too, without their arguments.
func (g *Gateway) Approvals(ctx context.Context, req *wire.Request) (shown []OpenApproval, _ error) {
	var open []*registry.Approval
	x := g.newExchange(req, nil)
	view := x.view()
	_, err := x.finish(wire.Result{}, inRegistry(ctx, func(ctx context.Context) (err error) {
		open, err = g.registry.Approvals(ctx)
		return err
	}))
	if err != nil {
		return nil, err
	}
	administers := g.Permit(req.Caller, config.Administer) == nil
	for _, a := range open {
		approves := mayApprove(view, a)
		if !approves && (a.Issuer != req.Caller.Issuer || a.Subject != req.Caller.Subject) {
			if a.Arguments = nil; !administers {
				continue
			}
		}
		shown = append(shown, OpenApproval{*a, approves && !madeBy(a, req.Caller)})
	}
	return shown, nil
}

// Decide approves or denies a call of someone else's.
func (g *Gateway) Decide(ctx context.Context, req *wire.Request, id string, state registry.ApprovalState, comment string) (decided *registry.Approval, _ error) {
	x := g.newExchange(req, nil)
	defer x.release()
	view := x.view()
	x.call.Own, x.call.Arguments = true, wire.Object{wire.Text("approval", id), wire.Text("comment", comment)}.Value()
	err := inRegistry(ctx, func(ctx context.Context) error {
		if !view.Policy.ApprovesAny(view.Caller.Roles) {
			return refused("none of your roles may approve calls")
		}
		return g.registry.Decide(ctx, id, func(a *registry.Approval) error {
			switch x.call.CallID, x.call.Server, x.call.Name = a.CallID, a.Server, a.Tool; {
			case madeBy(a, req.Caller):
				return refused("the call is your own: someone else must decide it")
			case !mayApprove(view, a):
				return refused("none of your roles may approve this call")
			case a.State == state || a.State == registry.Rejected: // one that is approved can be withdrawn until it is used
				return wire.Errorf(wire.CodeConflict, "it is %s already, by %s", a.State, a.DecidedBy)
			}
			decided, a.State, a.DecidedBy, a.Comment = a, state, cmp.Or(req.Caller.Email, req.Caller.Subject), comment
			return x.begin()
		})
	})
	if errors.Is(err, registry.ErrNotFound) {
		err = wire.Errorf(wire.CodeResourceNotFound, "there is no open approval %.40q: it may have been used, or have expired", id)
	}
	_, err = x.finish(wire.Result{}, err)
	return decided, err
}
