package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// maxApproved bounds the arguments that a person is asked to judge.
const maxApproved config.Size = 64 << 10

// refused returns a denial that the model gets to read.
func refused(format string, args ...any) *wire.Error {
	e := wire.Failuref(wire.OutcomeDenied, format, args...)
	e.Code = wire.CodeForbidden
	return e
}

// awaitApproval holds the call until whoever its rule names has agreed, and the user too if a model has picked it. The call may run only if spend succeeds.
func (x *exchange) awaitApproval(ctx context.Context, client wire.Peer) (spend func() error, err error) {
	arguments := x.route.Query.Args
	switch {
	case len(arguments) > int(maxApproved):
		return nil, wire.Limited("the call needs approval, and its arguments are larger than the %v that can be shown for that", maxApproved)
	case !arguments.IsValid():
		return nil, refused("the call needs approval, and its arguments could be read in several ways: they have a key twice, or text that is not Unicode")
	}
	span := telemetry.Start(x.span.Trace, telemetry.Internal, "approval", time.Time{})
	defer func() { span.End(err != nil) }()
	x.clock.Start(wire.ForPerson)
	defer x.clock.Stop(wire.ForPerson)
	if x.route.Approval == config.ByUser || x.needsConfirming() {
		err = x.confirm(ctx, client)
	}
	if err != nil || x.route.Approval != config.ByApprover {
		return func() error { return nil }, err
	}
	if !x.needsConfirming() || !x.req.Client.Modern() {
		return x.awaitApprover(ctx, client)
	}
	// This round's record has ended with the question, so another must say who has approved.
	wait := x.part("approvals/wait", nil)
	spend, err = wait.awaitApprover(ctx, client)
	if _, failed := wait.record(wire.Result{}, err); failed != nil {
		return nil, errUnrecorded
	}
	return spend, err
}

// recheck fails if what was agreed to has changed while the call was held. It returns the limits that count it now.
func (x *exchange) recheck() ([]*policy.Limit, error) {
	view, before := x.view(), &x.route
	now := view.With(view.Direct(before.Server.Key, wire.Tool, before.Name), before.Query.Args)
	if !now.Allowed || now.Item == nil || now.Item.Digest() != before.Item.Digest() || now.Approval == config.ByApprover && before.Approval != now.Approval {
		return nil, refused("the call has not run: its tool or the rules for it have changed while it waited, so make it again")
	}
	return view.Policy.Limits(&now.Query), nil
}

// confirm asks the user. The answer goes to this one run of the call, and so cannot be used again or for another.
func (x *exchange) confirm(ctx context.Context, client wire.Peer) error {
	message := fmt.Sprintf("Allow the tool %s of the server %s to run with these arguments?\n\n%s",
		wire.Visible(x.route.Name), x.route.Server.Key, wire.Display(x.route.Query.Args))
	questions := wire.Questions{"confirm": {Method: wire.Elicit, Params: wire.Object{
		wire.Text("message", message), wire.Field("requestedSchema", wire.Value(`{"type":"object","properties":{}}`)),
	}}}
	errCannotAsk := refused("the call needs the user's confirmation, and this client cannot ask for it: it must support elicitation")
	if x.req.Client.Capabilities.Check(questions) != nil {
		return errCannotAsk
	}
	question := x.part(wire.Elicit, nil) // the call's own record has the arguments
	defer question.release()
	if err := question.begin(); err != nil {
		return err
	}
	answers, err := client.Ask(ctx, questions)
	action, _ := wire.Unquote(wire.Lookup(answers["confirm"], []string{"action"}))
	switch {
	case question.recordAnswer(answers["confirm"], err) != nil:
		return errUnrecorded
	case errors.Is(err, wire.ErrNoClient):
		return errCannotAsk
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil || action != "accept":
		return refused("the user did not confirm the call, so it did not run")
	}
	return nil
}

// inRegistry runs one use of the database for a request.
func inRegistry(ctx context.Context, use func(context.Context) error) error {
	within, cancel := context.WithTimeout(ctx, registry.Timeout)
	defer cancel()
	err := use(within)
	if _, own := errors.AsType[*wire.Error](err); err == nil || own || errors.Is(err, registry.ErrNotFound) {
		return err
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return wire.Errorf(wire.CodeUnavailable, "the gateway cannot reach the database that has its approvals: try again shortly").Because(wire.OutcomeError, err.Error())
}

// awaitApprover waits for a while. The approval outlasts that, for the same call to be made again.
func (x *exchange) awaitApprover(ctx context.Context, client wire.Peer) (spend func() error, _ error) {
	store, settings, caller, now := x.g.registry, x.g.now().Approvals, x.req.Caller, time.Now().UTC()
	wanted := &registry.Approval{
		Issuer: caller.Issuer, Subject: caller.Subject, Email: caller.Email, Server: x.route.Server.Key, Tool: x.route.Name,
		Arguments: wire.Canonical(x.route.Query.Args), Rule: x.route.Reason, CallID: x.callID(), Created: now, Expires: now.Add(settings.Expiry),
	}
	var a *registry.Approval
	moved := store.Moved()
	err := inRegistry(ctx, func(ctx context.Context) (err error) {
		a, err = store.Request(ctx, wanted)
		return err
	})
	if err != nil {
		return nil, err
	} else if a == wanted {
		x.g.tellApprovers(a)
	}
	id, expires := a.ID, a.Expires
	if x.note = "approval " + id; a.State == registry.Pending {
		client.Notify(wire.Notification{Method: wire.Log, Params: wire.Object{wire.Text("level", "notice"), wire.Text("data", "waiting for an approver (approval "+id+")")}})
	}
	for patience := time.After(min(settings.Wait, time.Until(expires))); err == nil && a.State == registry.Pending; {
		select {
		case <-moved:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-patience:
			if time.Now().Before(expires) {
				return nil, refused("the call has not run: it waits for an approver (approval %s). Tell the user. Once it is approved, "+
					"make the same call with exactly the same arguments before %s", id, expires.Format(time.RFC3339)).
					Because(wire.OutcomeDenied, "not run, since no approver has decided yet")
			}
		}
		moved = store.Moved()
		err = inRegistry(ctx, func(ctx context.Context) (err error) {
			a, err = store.Approval(ctx, id)
			return err
		})
	}
	gone := func(err error) error {
		if errors.Is(err, registry.ErrNotFound) {
			return refused("the call has not run: the approval %s has expired, or another call has used it", id)
		}
		return err
	}
	if err != nil {
		return nil, gone(err)
	}
	x.note += ", " + string(a.State) + " by " + a.DecidedBy
	spend = func() error {
		return gone(inRegistry(ctx, func(ctx context.Context) error { return store.Spend(ctx, id, a.State) }))
	}
	if a.State == registry.Approved {
		return spend, nil
	}
	_ = spend() // so that the call can be asked for anew; or else that must wait for its expiry
	return nil, refused("the call did not run: %s has denied it%s", a.DecidedBy, strings.TrimSuffix(": "+a.Comment, ": "))
}
