package connect

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// silence is how long a connection may carry nothing before it counts as dead.
const silence = 2*wire.KeepAlive + 5*time.Second

var errSilent = errors.New("the connection has gone silent")

// watchdog ends a request on which nothing comes.
type watchdog struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	timer *time.Timer
}

func newWatchdog(ctx context.Context) *watchdog {
	w := new(watchdog)
	w.ctx, w.end = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(time.Hour, func() { w.end(errSilent) })
	w.timer.Stop()
	return w
}

// guard returns a body each of whose reads has a time.
func (w *watchdog) guard(body io.Reader, d time.Duration) *guarded { return &guarded{body, w.timer, d} }

type guarded struct {
	body  io.Reader
	timer *time.Timer
	allow time.Duration
}

func (g *guarded) Read(b []byte) (int, error) {
	g.timer.Reset(g.allow)
	defer g.timer.Stop()
	return g.body.Read(b)
}

func (w *watchdog) explain(err error) error {
	if err != nil && w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return err
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.end(nil)
}
