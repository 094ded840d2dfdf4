//go:build unix

package upstream

import (
	"os"
	"syscall"
)

// signalGroup signals the group that leader started, and reports whether any of it is left.
func signalGroup(leader *os.Process, signal syscall.Signal) bool {
	return syscall.Kill(-leader.Pid, signal) == nil
}
