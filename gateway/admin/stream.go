package admin

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// TypeLines is JSON Lines.
const TypeLines = "application/x-ndjson"

// patientWriter gives up on a client that has stopped reading.
type patientWriter struct {
	w     http.ResponseWriter
	flush bool
}

func (p patientWriter) Write(b []byte) (int, error) {
	controller := http.NewResponseController(p.w)
	_ = controller.SetWriteDeadline(time.Now().Add(30 * time.Second))
	n, err := p.w.Write(b)
	if err == nil && p.flush {
		err = controller.Flush()
	}
	if err != nil {
		return n, wire.Cancellation("the client closed its connection, or stopped reading it")
	} else if p.flush {
		_ = controller.SetWriteDeadline(time.Time{}) // for the wait that follows
	}
	return n, nil
}

// Line is one of a response that reports its progress. The last has the result, or is a [Failure].
type Line[T any] struct {
	Progress float64 `json:"progress,omitzero"`
	Result   *T      `json:"result,omitzero"`
}

// stream is a response that comes in parts. It begins with its first write, until which an error has its own status.
type stream struct {
	call        *call
	contentType string
	// file says that the content has no place for an error.
	file    bool
	name    string // to save it under
	written time.Time
}

func (s *stream) Write(b []byte) (int, error) {
	w := s.call.w
	if s.written = time.Now(); s.call.stream == nil {
		s.call.stream = s
		setHeaders(w, s.contentType)
		if w.Header().Set("X-Accel-Buffering", "no"); s.file {
			w.Header().Set("Content-Disposition", `attachment; filename="`+s.name+`"`)
		}
	}
	return patientWriter{w, true}.Write(b)
}

// fail ends the response so that it cannot look complete.
func (s *stream) fail(e *wire.Error) {
	if s.file {
		panic(http.ErrAbortHandler)
	}
	_, _ = s.Write(append(details(Failure{Error: e.Message}), '\n'))
}

// hold takes one of the places for what is costly, until release is called.
func hold(places chan struct{}, what string) (release func(), _ error) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	default:
		return nil, wire.Limited("this replica runs %d %s, which is the limit: try again when one has ended", cap(places), what)
	}
}

const scans = "exports, reports and checks of the audit log"

// answerSlowly is answer for work that reads much of the log. A client that accepts JSON Lines is told how far it has come.
func answerSlowly[T any](a *api, c *call, action gateway.Action, do func(ctx context.Context, progress func(float64)) (T, error)) error {
	out, progress := &stream{call: c, contentType: TypeLines}, func(float64) {}
	lines := strings.Contains(c.r.Header.Get("Accept"), TypeLines)
	if lines {
		progress = func(share float64) {
			if time.Since(out.written) > time.Second/2 {
				_, _ = out.Write(append(details(Line[T]{Progress: max(share, 0.001)}), '\n')) // a client that has gone ends the context
			}
		}
	}
	var result T
	err := c.act(action, func(ctx context.Context) error {
		release, err := hold(a.scans, scans)
		if err == nil {
			defer release()
			result, err = do(ctx, progress)
		}
		return err
	})
	if err == nil && lines {
		_, _ = out.Write(append(details(Line[T]{Result: &result}), '\n'))
	} else if err == nil {
		write(c.w, http.StatusOK, result)
	}
	return err
}
