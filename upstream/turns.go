package upstream

import (
	"context"
	"slices"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// turns lets so many calls run at once, in the order of their coming. One user gets at most three quarters of them.
type turns struct {
	limit int // 0 for none

	mu      sync.Mutex
	running wire.Tally
	waiting []*turn // bounded by limits.requestsPerUser
}

type turn struct {
	user  wire.Owner
	given chan struct{}
}

func (t *turns) isFree(user wire.Owner) bool {
	return t.running.Total() < t.limit && t.running.Of(user) < t.limit-t.limit/4
}

func (t *turns) take(ctx context.Context, user wire.Owner) (done func(), _ error) {
	if t.limit == 0 {
		return func() {}, nil
	}
	done = func() { t.giveBack(user) }
	t.mu.Lock()
	if t.isFree(user) {
		t.running.Add(user, 1)
		t.mu.Unlock()
		return done, nil
	}
	own := &turn{user, make(chan struct{})}
	t.waiting = append(t.waiting, own)
	t.mu.Unlock()
	select {
	case <-own.given:
		return done, nil
	case <-ctx.Done():
	}
	t.mu.Lock()
	i := slices.Index(t.waiting, own)
	if i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
	if t.mu.Unlock(); i < 0 {
		done()
	}
	return nil, context.Cause(ctx)
}

func (t *turns) giveBack(user wire.Owner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running.Add(user, -1)
	// Who has none goes first, so that a queue of one user's does not keep another waiting.
	i := slices.IndexFunc(t.waiting, func(next *turn) bool { return next.user != user && t.running.Of(next.user) == 0 })
	if i < 0 {
		i = slices.IndexFunc(t.waiting, func(next *turn) bool { return t.isFree(next.user) })
	}
	if i >= 0 {
		t.running.Add(t.waiting[i].user, 1)
		close(t.waiting[i].given)
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
}
