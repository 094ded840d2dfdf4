//go:build unix

package upstream

// systemVariables is empty, since programs here need no more than every system's.
var systemVariables []string

// searchPath returns the PATH of a server's env.
func searchPath(env map[string]string) string { return env["PATH"] }
