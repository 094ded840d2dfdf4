package upstream

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// transport returns the one that the config names or that was found, or "" if neither has happened.
func (s *Server) transport() string {
	found, _ := s.found.Load().(string)
	return cmp.Or(s.config.Transport, found)
}

// bound reports whether the server is known to tie its state to one connection or process. No other replica can use that.
func (s *Server) bound() bool {
	transport := s.transport()
	return transport != "" && transport != config.StreamableHTTP
}

// start returns an instance that has not been greeted.
func (l *link) start(ctx context.Context, transport string) (in *instance, err error) {
	in = &instance{link: l, changed: wire.NewSignal(), questions: map[string]context.CancelCauseFunc{}}
	in.greeting.Store(&greeting{})
	in.ctx, in.end = context.WithCancelCause(l.ctx)
	switch transport {
	case config.Stdio:
		err = startChild(in)
	case config.SSE:
		err = openEvents(ctx, in)
	case config.WebSocket:
		err = dialSocket(ctx, in)
	default:
		in.conn = newRemote(in)
	}
	if err != nil {
		in.end(err)
	}
	return in, err
}

// handshake returns an instance that has been greeted. If the config leaves the transport open, and
// the server refuses the one that it had last, it tries the other.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#backward-compatibility
func (l *link) handshake(ctx context.Context) (*instance, error) {
	s := l.server
	if s.config.Transport != "" {
		return l.greet(ctx, s.config.Transport)
	}
	transport, other := config.StreamableHTTP, config.SSE
	if s.transport() == other {
		transport, other = other, transport
	}
	in, err := l.greet(ctx, transport)
	if status := asFault(err).status; refused(err) && slices.Contains([]int{0, http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, status) {
		first := err
		switch in, err = l.greet(ctx, other); {
		case err == nil:
			transport = other
		case refused(err) && status != 0 && asFault(err).status != status && asFault(err).status != http.StatusMethodNotAllowed:
			err = fmt.Errorf("%w; and by the transport %s it %s", first, other, s.describe(err))
		case refused(err) || asFault(err).what != "":
			err = first
		}
	}
	if err == nil {
		s.found.Store(transport)
	}
	return in, err
}
