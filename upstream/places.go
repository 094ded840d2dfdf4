package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// processPlace is one process's place under the limits.
type processPlace struct {
	// leave says that the process is being stopped, and free that it is gone.
	leave, free func()
}

// countProcess takes a place for a user's process, and waits for one that is about to be
// free. The one process that each server has for its catalog is not counted.
func (p *Pool) countProcess(ctx context.Context, owner wire.Owner) (processPlace, error) {
	user := owner.User()
	if user == (wire.Owner{}) {
		return processPlace{func() {}, func() {}}, nil
	}
	for {
		if taken, err := p.takePlace(user); err != nil {
			return processPlace{}, err
		} else if taken {
			break
		}
		if !wire.Sleep(ctx, 20*time.Millisecond) {
			return processPlace{}, context.Cause(ctx)
		}
	}
	release := func(from *wire.Tally) func() {
		return sync.OnceFunc(func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			from.Add(user, -1)
		})
	}
	return processPlace{release(&p.working), release(&p.processes)}, nil
}

func (p *Pool) takePlace(user wire.Owner) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch mine, all := p.limits.Load().ProcessesPerUser, p.limits.Load().Processes; {
	case p.working.Of(user) >= mine:
		return false, wire.Limited("you have %d server processes running, which is the limit (limits.processesPerUser): try again later", mine)
	case p.working.Total() >= all:
		return false, wire.Limited("the gateway has %d server processes running, which is the limit (limits.processes): try again later", all)
	case p.processes.Of(user) >= mine || p.processes.Total() >= all:
		return false, nil
	}
	p.working.Add(user, 1)
	p.processes.Add(user, 1)
	return true, nil
}
