package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// memory is how much this worker's task may take.
var memory int

// Main is the life of a worker, whose arguments follow [Command]. It does not return.
func Main(args []string, jobs []Job) {
	i := slices.IndexFunc(jobs, func(job Job) bool { return len(args) == 2 && job.Name == args[0] })
	if i < 0 {
		fmt.Fprintln(os.Stderr, "gateway: a worker is started by the gateway itself")
		os.Exit(1)
	}
	memory, _ = strconv.Atoi(args[1])
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM) // a gateway that is stopping lets its calls end first
	conn := newConn(os.Stdin, os.Stdout)
	os.Stdout = os.Stderr // for what a library prints
	debug.SetMaxStack(memory)
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(int64(memory))
	standBack()
	if err := jobs[i].Work(conn); !errors.Is(err, errBroken) {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(1)
}

// Confine has the system refuse the worker much more than its memory, beyond what it has now. Only Linux can.
// That stops one huge allocation, which [Watch] would see too late.
func Confine() {
	const slack = 192 << 20 // Go maps its heap in large pieces, and frees it late
	limitData(2*memory + slack)
}

// OutOfTime ends the worker, and the gateway gets [ErrTime].
func OutOfTime() { os.Exit(exitTime) }

// Watch ends the worker if its heap passes its memory, or if so much time goes by, before stop is called.
func Watch(within time.Duration) (stop func()) {
	const interval = 10 * time.Millisecond
	began, stopped, ticker := time.Now(), make(chan struct{}), time.NewTicker(interval)
	isFull := func() bool {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(heap)
		return heap[0].Value.Uint64() > uint64(memory)
	}
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			if time.Since(began) > within {
				OutOfTime()
			} else if isFull() {
				if runtime.GC(); isFull() {
					os.Exit(exitMemory)
				}
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}
