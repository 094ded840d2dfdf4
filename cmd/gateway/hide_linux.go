package main

import "golang.org/x/sys/unix"

// hideFromChildren closes this process's environment and memory to others of the same user.
func hideFromChildren() {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // it fails only for another value
}
