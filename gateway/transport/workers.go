package transport

import (
	"sync/atomic"
	"time"
)

// workers runs requests that have no goroutine of net/http's. A new one for each would
// have to grow its stack each time, which costs a tenth of a small call.
var workers = pool{jobs: make(chan func())}

type pool struct {
	jobs chan func()
	idle atomic.Int32
}

const (
	// An idle worker ends between one and two idleTime after its last job, or at once if there are maxIdle.
	maxIdle  = 256
	idleTime = 5 * time.Second
)

// run never waits.
func (p *pool) run(job func()) {
	select {
	case p.jobs <- job:
	default:
		go p.work(job)
	}
}

func (p *pool) work(job func()) {
	job()
	tick := time.NewTicker(idleTime)
	defer tick.Stop()
	for worked := true; p.idle.Add(1) <= maxIdle; {
		select {
		case job = <-p.jobs:
			p.idle.Add(-1)
			job()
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
