//go:build unix

package upstream

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

// group is a process group, by the id of its leader.
type group int

func startGroup(cmd *exec.Cmd) (group, error) {
	cmd.SysProcAttr = ownGroup()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return group(cmd.Process.Pid), nil
}

// end asks what is left of the group to exit, and kills it if it does not.
func (g group) end() {
	alive := g.signal(syscall.SIGTERM)
	for deadline := time.Now().Add(stopGrace); alive && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		alive = g.signal(0)
	}
	if alive {
		g.signal(syscall.SIGKILL)
	}
}

// signal reports whether any of the group is left.
func (g group) signal(signal syscall.Signal) bool { return syscall.Kill(-int(g), signal) == nil }

// inputPipe returns a pipe whose writing end takes a deadline.
func inputPipe() (r, w *os.File, _ error) { return os.Pipe() }
