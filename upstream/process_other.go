//go:build unix && !linux

package upstream

import (
	"os"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// unread cannot tell from the writing end of a pipe here.
func unread(*os.File) int { return 0 }
