package http1

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var wsaPoll = windows.NewLazySystemDLL("ws2_32.dll").NewProc("WSAPoll")

// isQuiet reports whether a read of the socket would wait. Go's sockets are in
// blocking mode here, so it cannot just try one.
func isQuiet(socket uintptr) bool {
	const readable = 0x100 // POLLRDNORM; a hang-up or an error is reported unasked
	query := struct {
		socket        uintptr
		wanted, found int16
	}{socket: socket, wanted: readable}
	ready, _, _ := wsaPoll.Call(uintptr(unsafe.Pointer(&query)), 1, 0)
	return int32(ready) == 0
}
