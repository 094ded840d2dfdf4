package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// fault is a failure to get an answer from a server.
type fault struct {
	what    string // completes "server NAME ..." for the client, so it names no address
	detail  error  // for the operator and the audit log
	outcome wire.Outcome
	status  int // of the HTTP response, if that is the fault
	// unsent is set when the request certainly did not run.
	unsent bool
	// transient is set when the same request could well succeed at once.
	transient bool
	// answered is set when the server was reached, and did not take the request.
	answered bool
}

func (f *fault) Error() string {
	if f.detail == nil {
		return f.what
	}
	return f.what + ": " + f.detail.Error()
}

// unavailable is the fault of a server that the request never reached.
func unavailable(detail error) *fault {
	return &fault{what: "is unavailable", detail: detail, outcome: wire.OutcomeError, unsent: true}
}

// gone is the fault of an instance that had ended before the request reached it.
func gone(detail error) *fault {
	f := unavailable(detail)
	f.transient = true
	return f
}

// lost is the fault of a request that was sent and never answered.
func lost(detail error) *fault {
	return &fault{what: "went away before it answered: outcome unknown", detail: detail, outcome: wire.OutcomeUnknown, transient: true}
}

// misbehaved is the fault of a server whose answer cannot be used.
func misbehaved(detail error, format string, args ...any) *fault {
	return &fault{what: fmt.Sprintf(format, args...), detail: detail, outcome: wire.OutcomeError, answered: true}
}

func (p *Pool) tooLarge() *fault {
	return &fault{what: fmt.Sprintf("sent a message larger than %v (limits.messageSize)", p.limits.Load().MessageSize), outcome: wire.OutcomeLimited}
}

// ErrResultDropped is the error of a call whose large result has found no room.
var ErrResultDropped = wire.Limited("the request has run, but its result was dropped, since too many large ones wait to be read by their clients (limits.messageMemory)")

// unreadable is the error of a response that could not be read to its end.
func unreadable(err error) error {
	if errors.Is(err, wire.ErrNoRoom) {
		return ErrResultDropped
	}
	return lost(err)
}

var (
	errClosed  = errors.New("the gateway closed its link")
	errTimeout = errors.New("timeout")
)

// asFault returns the fault in err, or an empty one.
func asFault(err error) *fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	return &noFault
}

var noFault fault

// errorCode returns the code of a JSON-RPC error, or 0.
func errorCode(err error) int {
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return e.Code
	}
	return 0
}

// refused reports whether the server was reached and said no.
func refused(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && e.Relayed() || asFault(err).answered
}

// explain returns an error as the client and the audit log should have it.
func (s *Server) explain(err error) error {
	switch f := asFault(err); {
	case f.what != "":
		e := wire.Failuref(f.outcome, "server %s %s", s.config.Key, f.what).Because(f.outcome, "server "+s.config.Key+" "+s.describe(f))
		e.Quotes = f.detail != nil && (!f.unsent || strings.Contains(e.Reason, stderrFollows))
		if f.unsent {
			s.noteTrouble("a request: it " + WithoutStderr(s.describe(f)))
		} else {
			s.noteTrouble("a request: it " + f.what)
		}
		return e
	case errors.Is(err, errTimeout):
		s.noteTrouble("a request: it " + s.describe(err))
		return wire.Failuref(wire.OutcomeTimeout, "server %s %s", s.config.Key, s.describe(err))
	case refused(err) && wire.AsError(err).Reason == "":
		return wire.AsError(err).Because(wire.OutcomeError, "server "+s.config.Key+" "+s.describe(err))
	case errors.Is(err, errClosed):
		return wire.Failuref(wire.OutcomeUnknown, "the link to server %s was closed: outcome unknown", s.config.Key)
	}
	return err
}

// describe returns an error as the operator should have it.
func (s *Server) describe(err error) string {
	switch code := errorCode(err); {
	case errors.Is(err, errTimeout):
		return fmt.Sprintf("did not answer within its timeout of %v", s.config.Timeout)
	case code != 0 && !refused(err):
		return s.scrub(cmp.Or(wire.AsError(err).Reason, err.Error()))
	case code != 0:
		return fmt.Sprintf("answered with error %d: %s", code, s.excerpt([]byte(err.Error())))
	}
	return s.scrub(err.Error())
}
