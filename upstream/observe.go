package upstream

import (
	"errors"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// counts is shared by the servers that have had the same key.
type counts struct{ processes, restarts atomic.Int64 }

// Usage is what a server has on this replica.
type Usage struct {
	Processes int64 // that of its catalog included
	Links     int   // of users and sessions
	// Restarts is how often a process or a session was started again, after it had ended or had failed to start.
	Restarts int64
}

// Usage returns none for a nil server.
func (s *Server) Usage() Usage {
	if s == nil {
		return Usage{}
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return Usage{s.counts.processes.Load(), s.links, s.counts.restarts.Load()}
}

// finishSpan ends the span of a round trip. It quotes nothing that the server has said.
func (in *instance) finishSpan(c *call, result wire.Result, err error) {
	s := in.link.server
	e := telemetry.Exchange{
		Method: c.message.Method, Params: c.message.Params, Request: string(c.message.ID),
		Version: in.greeting.Load().version, Server: s.config.Key, Pipe: s.config.IsChild(), Socket: s.config.Transport == config.WebSocket, Outcome: wire.OutcomeOK,
	}
	if !e.Pipe {
		e.Endpoint = s.endpoint.url
	}
	switch f := asFault(err); {
	case err == nil && result.NeedsInput():
		e.Outcome = wire.OutcomeInputRequired
	case err == nil && result.Fields.True("isError"):
		e.Outcome, e.ToolError = wire.OutcomeToolError, true
	case err == nil:
	case f.what != "":
		e.Outcome, e.Reason = f.outcome, "the server "+f.what
	case errors.Is(err, errTimeout):
		e.Outcome = wire.OutcomeTimeout
	default:
		failure := wire.AsError(err)
		if e.Outcome = failure.Outcome; failure.Relayed() {
			e.Code = failure.Code
		}
	}
	c.span.Finish(e)
}
