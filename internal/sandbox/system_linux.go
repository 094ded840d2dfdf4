package sandbox

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// self is this very binary, even if an upgrade has put another at its path.
func self() (string, error) { return "/proc/self/exe", nil }

// standBack has the worker yield to the gateway, for the processor and for memory, and die with it.
func standBack() {
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0)
	if unix.Setpgid(0, 0) == nil { // a priority is otherwise that of one thread
		_ = unix.Setpriority(unix.PRIO_PGRP, 0, 10)
	}
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
}

func limitData(more int) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmData:")
	var kib uint64
	if _, err := fmt.Sscan(rest, &kib); err == nil {
		limit := kib<<10 + uint64(more)
		_ = unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}) // it fails if there is a lower one
	}
}
