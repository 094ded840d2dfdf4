//go:build unix

package http1

import (
	"errors"
	"syscall"
)

// isQuiet reports whether a read of the socket would wait. It may consume a byte.
func isQuiet(socket uintptr) bool {
	var one [1]byte
	_, err := syscall.Read(int(socket), one[:])
	return errors.Is(err, syscall.EAGAIN)
}
