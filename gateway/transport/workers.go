package transport

import (
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// workers runs requests that have no goroutine of net/http's. A new one for each would have to grow its stack each time.
var workers = pool{jobs: make(chan job)}

// job is a function, and what follows it. That gets an error if it has panicked.
type job struct {
	do   func()
	then func(error)
}

func (j job) run() {
	defer func() {
		var failure error
		if fault := recover(); fault != nil {
			slog.Error("a request has panicked", "error", fault, "stack", string(debug.Stack()))
			failure = wire.Errorf(wire.CodeInternal, "internal error: outcome unknown")
		}
		j.then(failure)
	}()
	j.do()
}

type pool struct {
	jobs chan job
	idle atomic.Int32
}

const (
	// An idle worker ends between one and two idleTime after its last job, or at once if there are maxIdle.
	maxIdle  = 256
	idleTime = 5 * time.Second
)

// run never waits.
func (p *pool) run(do func(), then func(error)) {
	select {
	case p.jobs <- job{do, then}:
	default:
		go p.work(job{do, then})
	}
}

func (p *pool) work(next job) {
	next.run()
	tick := time.NewTicker(idleTime)
	defer tick.Stop()
	for worked := true; p.idle.Add(1) <= maxIdle; {
		select {
		case next = <-p.jobs:
			p.idle.Add(-1)
			next.run()
			worked = true
		case <-tick.C:
			if p.idle.Add(-1); !worked {
				return
			}
			worked = false
		}
	}
	p.idle.Add(-1)
}
