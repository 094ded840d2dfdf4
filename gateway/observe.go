package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// startSpan begins the exchange's span, once. A stranger gets none, or anyone could fill the collector.
func (x *exchange) startSpan() {
	if x.traced {
		return
	}
	x.traced = true
	if kind := telemetry.Server; x.req.Caller != nil && !x.call.Own && wire.IsMethod(x.call.Method) {
		if x.isPart {
			kind = telemetry.Client
		}
		x.span = telemetry.Start(x.span.Trace, kind, x.call.Method, x.call.Time)
		x.call.TraceID = x.span.Trace.ID()
	}
}

// observe tells metrics, trace and log how the exchange has ended. Its record is written.
func (x *exchange) observe(outcome wire.Outcome, err error) {
	if x.endFault != nil {
		outcome, err = wire.OutcomeError, errUnrecorded
	}
	var failure *wire.Error
	if err != nil {
		failure = wire.AsError(err)
	}
	r := telemetry.Request{Labels: x.labels(outcome), Forwarded: x.sent.Load(), Trace: x.span.Trace}
	if !x.isPart && x.req.Caller != nil && r.Method != adminMethod {
		r.ForServer, r.ForPerson = x.clock.Read()
		r.Total = time.Since(x.call.Time)
	}
	if outcome == wire.OutcomeLimited {
		r.Limit = cmp.Or(failure.Limit(), telemetry.Other)
	}
	x.g.requests.Observe(&r)

	var reason string
	// The others can name a person, or repeat what the client or a server has said.
	if failure != nil && (failure.Fault() || outcome == wire.OutcomeLimited) {
		own := audit.End{Reason: cmp.Or(failure.Reason, failure.Message), Relayed: failure.Quotes}
		own.Unquote()
		reason = own.Reason
	}
	if x.span.Recording() {
		x.finishSpan(outcome, failure, reason)
	}
	level, message := slog.LevelDebug, "a request has ended"
	if failure != nil && failure.Fault() && x.g.failures.Allow() {
		level, message = slog.LevelWarn, "a request has failed"
	}
	if slog.Default().Enabled(context.Background(), level) {
		x.log(level, message, &r, reason)
	}
}

const adminMethod = "admin"

func (x *exchange) labels(outcome wire.Outcome) telemetry.Labels {
	l := telemetry.Labels{Method: x.call.Method, Server: x.call.Server, Outcome: outcome}
	switch {
	case x.call.Own:
		l.Method, l.Server = adminMethod, ""
	case l.Method == wire.CallTool:
		l.Tool = cmp.Or(x.call.Name, telemetry.Other)
	case !wire.IsMethod(l.Method) && l.Method != http.MethodGet && l.Method != http.MethodDelete:
		l.Method = telemetry.Other
	}
	return l
}

func (x *exchange) finishSpan(outcome wire.Outcome, failure *wire.Error, reason string) {
	e := telemetry.Exchange{
		Method: x.call.Method, Version: x.call.Protocol, Session: x.call.Session, Server: x.call.Server, Address: x.call.Address,
		Outcome: outcome, ToolError: outcome == wire.OutcomeToolError, Reason: reason, Record: x.recordID(),
	}
	if !x.isPart {
		e.Request = x.req.Trace.Request
	}
	// A name that leads nowhere is the client's own, and there is no end to those.
	if x.call.Server != "" {
		e.Params = x.req.Params
	}
	if failure != nil {
		if e.ToolError = x.isToolError(failure); !e.ToolError {
			e.Code = failure.Code
		}
	}
	x.span.Finish(e)
}

func (x *exchange) recordID() string {
	if x.endFault != nil || x.endedAs.Seq == 0 {
		return ""
	}
	return x.endedAs.String()
}

func (x *exchange) log(level slog.Level, message string, r *telemetry.Request, reason string) {
	var attrs []slog.Attr
	for _, pair := range [][2]string{
		{"method", r.Method}, {"server", r.Server}, {"name", x.g.log.Mask(x.call.Name)}, {"outcome", string(r.Outcome)}, {"reason", x.g.log.Mask(reason)},
		{"record", x.recordID()}, {"trace_id", r.Trace.ID()}, {"span_id", r.Trace.SpanID()},
	} {
		if pair[1] != "" {
			attrs = append(attrs, slog.String(pair[0], pair[1]))
		}
	}
	if r.Total > 0 {
		attrs = append(attrs, slog.Float64("duration_ms", audit.Milliseconds(r.Total)), slog.Float64("upstream_ms", audit.Milliseconds(r.ForServer)))
	}
	slog.LogAttrs(context.Background(), level, message, attrs...)
}
