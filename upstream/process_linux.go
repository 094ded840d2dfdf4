package upstream

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownGroup also has the kernel kill the child if the gateway is killed.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// unread returns how many bytes wait in a pipe.
func unread(pipe *os.File) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return n
}
