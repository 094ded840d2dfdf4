package gateway

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// exchange is one request on its way along the path, and its audit record.
type exchange struct {
	g      *Gateway
	req    *wire.Request
	peer   wire.Peer
	route  catalog.Route
	policy *policy.Policy // that decided the route
	call   audit.Call
	note   string // goes into the record's reason
	offers int    // how often its call has sent the user to connect

	replica cluster.Replica // whose shared link, or parking, the call goes on with

	permit   permit // its end is nil for what cannot be ended
	reviews  int64  // how many there had been at the start
	admitted bool
	sent     atomic.Bool // a server may have the call
	id       audit.ID    // set once the intent is recorded

	isPart, traced bool
	undigested     bool // its result repeats arguments, which could be guessed from a digest
	span           telemetry.Span
	clock          wire.Clock

	taskMu  sync.Mutex
	taskIDs map[string]string // what the client calls each task, by the server's id

	// A subscription's record ends when it is acknowledged, from another goroutine.
	ending   sync.Once
	endedAs  audit.ID
	endFault error
}

func (g *Gateway) newExchange(req *wire.Request, peer wire.Peer) *exchange {
	x := &exchange{g: g, req: req, peer: peer, replica: g.cluster.Self(), reviews: g.reviews.Load(), span: telemetry.Span{Trace: req.Trace}, call: audit.Call{
		Time: req.Began, CallID: req.CallID, Client: req.Client.Name, Protocol: req.Client.Version,
		Address: req.Address, Session: req.Session, Profile: req.Profile, Method: req.Method, TraceID: req.Trace.ID(), Routine: routine(req.Method),
		Name: cmp.Or(req.Params.Text("name"), req.Params.Text("uri")),
	}}
	for _, answer := range req.Params.Child("inputResponses") {
		x.noteChoice(answer.Value)
	}
	if c := req.Caller; c != nil {
		x.call.Issuer, x.call.Subject, x.call.Email = c.Issuer, c.Subject, c.Email
		x.call.Roles, x.call.CredentialID, x.call.Arguments = c.Roles, c.CredentialID, req.Params.Get("arguments")
	}
	return x
}

// callID returns what all the records of this exchange's call share.
func (x *exchange) callID() string {
	if x.call.CallID != "" {
		return x.call.CallID
	}
	return x.id.String()
}

// part returns an exchange for something that happens within this one's call.
func (x *exchange) part(method string, arguments wire.Value) *exchange {
	part := &exchange{g: x.g, req: x.req, route: x.route, replica: x.replica, call: x.call, isPart: true, span: telemetry.Span{Trace: x.span.Trace}}
	part.call.Time, part.call.CallID, part.call.Method, part.call.Arguments, part.call.Routine = time.Now(), x.callID(), method, arguments, false
	return part
}

// question is part for a question. One of the gateway's own repeats its call's request, in a form that would escape masking.
func (x *exchange) question(q wire.Question) *exchange {
	if x.route.Server == nil {
		return x.part(q.Method, nil)
	}
	return x.part(q.Method, q.Params.Value())
}

var (
	errUnrecorded     = wire.Failuref(wire.OutcomeError, "the request was refused, since the audit log cannot be written")
	errLateUnrecorded = wire.Failuref(wire.OutcomeUnknown, "the request ran, but its outcome could not be written to the audit log, and is withheld")
)

// begin records the intent. Nothing may reach a server before it has succeeded.
func (x *exchange) begin() error {
	if err := x.g.admit(x.req.Caller.User()); err != nil {
		return err
	}
	x.admitted = true
	var err error
	if x.id, err = x.g.log.Begin(x.call); err != nil { // which gives an id if only the flush has failed
		return errUnrecorded
	}
	if x.permit.req = x.req; x.permit.end != nil {
		if x.route.Server != nil && x.req.Method != wire.Subscribe {
			x.permit.call = x
		}
		x.g.grant(&x.permit, x.reviews)
	}
	return nil
}

func (x *exchange) release() {
	if x.admitted {
		x.g.revoke(&x.permit)
		x.g.dismiss(x.req.Caller.User())
	}
}

// record writes the outcome, once. Nothing may reach the client before it has succeeded.
func (x *exchange) record(result wire.Result, err error) (audit.ID, error) {
	x.ending.Do(func() {
		x.startSpan()
		end := x.describe(result, err)
		if x.req.Via != "" && !x.isPart {
			end.Reason = strings.TrimPrefix(end.Reason+"; through "+x.req.Via, "; ")
		}
		if end.Outcome == wire.OutcomeDenied && x.id.Seq == 0 {
			x.call.Rule = "" // whatever allowed it did not have the last word
		}
		switch {
		case x.id.Seq != 0:
			x.endedAs, x.endFault = x.id, x.g.log.Finish(x.id, end)
		case x.req.Caller == nil || end.Outcome == wire.OutcomeUnauthenticated:
			x.endedAs, x.endFault = x.g.log.RecordStranger(x.call, end)
		default:
			x.endedAs, x.endFault = x.g.log.Record(x.call, end)
		}
		x.observe(end.Outcome, err)
	})
	return x.endedAs, x.endFault
}

func (x *exchange) describe(result wire.Result, err error) audit.End {
	end := audit.End{Outcome: wire.OutcomeOK, Reason: x.note, DurationMs: audit.Milliseconds(time.Since(x.call.Time))}
	payloads := x.g.now().Audit.Payloads
	if err != nil {
		e := wire.AsError(err)
		end.Outcome, end.ErrorCode, end.Reason = e.Outcome, e.Code, cmp.Or(e.Reason, e.Message)
		if e.Relayed() && e.Reason == "" {
			end.Reason = "answered with an error: " + end.Reason
		}
		if end.Relayed = e.Relayed() || e.Quotes; payloads == config.NoPayloads {
			end.Unquote()
		}
		if x.route.Approval == config.ByApprover && x.note != "" {
			end.Reason += "; " + x.note
		}
		return end
	}
	if result.Fields == nil {
		return end
	}
	switch {
	case result.NeedsInput():
		end.Outcome = wire.OutcomeInputRequired
	case result.Fields.True("isError"):
		end.Outcome = wire.OutcomeToolError
	}
	if x.undigested {
		return end
	}
	summary := result.Summary()
	end.ResultBytes, end.ResultDigest = summary.Bytes, summary.Digest
	if payloads == config.FullPayloads && x.call.Server != "" { // not the gateway's own lists
		end.Result = result.Fields.Without("requestState").Value()
	}
	return end
}

// finish records the outcome, and returns what the client gets.
func (x *exchange) finish(result wire.Result, err error) (wire.Result, error) {
	id, failed := x.record(result, err)
	switch {
	case failed != nil && x.id.Seq != 0 && !errors.Is(err, errUnrecorded):
		id, err = x.id, errLateUnrecorded
	case failed != nil:
		id, err = audit.ID{}, errUnrecorded
	case err == nil:
		return result, nil
	}
	e := quote(wire.AsError(err), id)
	if x.isToolError(e) {
		return wire.ToolError(e.Message), nil
	}
	return wire.Result{}, e
}

// isToolError reports whether the client gets an error as a result, for the model to read.
func (x *exchange) isToolError(e *wire.Error) bool {
	return x.call.Method == wire.CallTool && (e.Failure || e.Outcome == wire.OutcomeLimited)
}

// quote adds the record's id to an error of the gateway's own.
func quote(e *wire.Error, id audit.ID) *wire.Error {
	if e.Relayed() || id.Seq == 0 {
		return e
	}
	quoted := *e
	quoted.Message += " (audit record " + id.String() + ")"
	return &quoted
}
