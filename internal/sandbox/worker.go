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
	"sync"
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

// Serve answers one task after another. On Linux the system then refuses the worker much more than its memory,
// beyond what it has now. That stops one huge allocation, which [Watch] would see too late.
func Serve[Task, Answer any](conn *Conn, do func(Task) Answer) error {
	const slack = 192 << 20 // Go maps its heap in large pieces, and frees it late
	for limitData(2*memory + slack); ; {
		var task Task
		if err := conn.Receive(&task); err != nil {
			return err
		} else if err := conn.Send(do(task)); err != nil {
			return err
		}
	}
}

// Watch ends the worker if its heap passes its memory, or its [CPUTime] passes until, by the time that stop is called.
func Watch(until time.Duration) (stop func()) {
	const interval = 10 * time.Millisecond
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			enforce(until)
			timer.Reset(interval)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
		enforce(until)
	}
}

func enforce(until time.Duration) {
	isFull := func() bool {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(heap)
		return heap[0].Value.Uint64() > uint64(memory)
	}
	if CPUTime() > until {
		os.Exit(exitTime)
	} else if isFull() {
		if runtime.GC(); isFull() {
			os.Exit(exitMemory)
		}
	}
}
