package main

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// hideFromChildren closes this process's environment and memory to others of the same user.
func hideFromChildren() {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // it fails only for another value
}

// parentShows reports whether this user can read a secret in the parent's environment.
func parentShows(secret string) bool {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", os.Getppid())) // usually it cannot
	return bytes.Contains(environment, []byte(secret))
}
