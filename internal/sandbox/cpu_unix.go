//go:build unix

package sandbox

import (
	"syscall"
	"time"
)

// CPUTime returns how long this process has computed.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for another value
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
