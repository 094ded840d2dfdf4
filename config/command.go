package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// addCommand makes a server of the command line's. It runs as it would from the shell: in the working
// folder, with its arguments as they are, and with all variables but the gateway's own.
func (l *loader) addCommand() {
	at := place{file: "the command line", key: "command"}
	dir, err := os.Getwd()
	key := strings.ReplaceAll(filepath.Base(l.Command[0]), "*", "_")
	if err != nil {
		l.problems.add(at, "%v", err)
	} else if l.Command[0] == "" {
		l.problems.add(at, "is empty")
	}
	s := &Server{Key: key, Command: l.Command[0], Args: l.Command[1:], Env: map[string]string{}, Inherits: true, Namespace: new("")}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); name != "" && !strings.HasPrefix(strings.ToUpper(name), "GATEWAY_") {
			s.Env[name] = value
		}
	}
	s.fillDefaults(dir)
	s.Secrets = slices.DeleteFunc(s.secrets(nil), isFolder) // as in PWD
	l.config.Servers[key], l.origins[key] = s, at
}
