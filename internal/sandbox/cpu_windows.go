package sandbox

import (
	"time"

	"golang.org/x/sys/windows"
)

// CPUTime returns how long this process has computed.
func CPUTime() (sum time.Duration) {
	var created, exited, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user) // a process may always ask about itself
	for _, spent := range []windows.Filetime{kernel, user} {
		sum += (time.Duration(spent.HighDateTime)<<32 | time.Duration(spent.LowDateTime)) * 100
	}
	return sum
}
