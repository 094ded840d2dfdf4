package upstream

import (
	"context"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// backoff returns the wait after so many failures in a row.
func backoff(failures int, longest time.Duration) time.Duration {
	return min(125*time.Millisecond<<min(failures, 10), longest)
}

// retrier paces a loop that holds something open.
type retrier struct {
	longest  time.Duration
	hurry    wire.Signal // ends a wait; may be nil
	failures int
	began    time.Time
}

// next waits before each round but the first: longer after each that ended soon.
func (r *retrier) next(ctx context.Context) bool {
	const steady = 10 * time.Second
	if !r.began.IsZero() {
		if r.failures++; time.Since(r.began) > steady {
			r.failures = 0
		}
		select {
		case <-time.After(backoff(r.failures, r.longest)):
		case <-r.hurry:
		case <-ctx.Done():
		}
	}
	r.began = time.Now()
	return ctx.Err() == nil
}
