package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Overlaps names each child process that is given a folder with the gateway's own
// files in it. Whoever may use that server may be able to read them.
func (c *Config) Overlaps() []string {
	var found []string
	for _, s := range c.SortedServers() {
		for _, folder := range s.folders() {
			if holds(folder, c.DataDir) {
				found = append(found, fmt.Sprintf("server %s is given %s, which holds dataDir: its users may reach the secret, the audit log and each other's files", s.Key, folder))
			}
			for _, file := range c.Files {
				if holds(folder, file) {
					found = append(found, fmt.Sprintf("server %s is given %s, which holds the config file %s: its users may read or change it", s.Key, folder, filepath.Base(file)))
				}
			}
		}
	}
	return found
}

// checkExposed refuses a built-in that would give its users the gateway's own files.
func (l *loader) checkExposed() {
	c := l.config
	for key, s := range c.Servers {
		given := map[string]string{}
		switch {
		case s.Files != nil:
			given = s.Files.Folders
		case s.Plugin != nil:
			given = s.Plugin.Folders
		case s.Database != nil && s.Database.File != "":
			given[""] = s.Database.File
		case s.Knowledge != nil:
			given["folder"], given["prompts"] = s.Knowledge.Folder, s.Knowledge.Prompts
		}
		for _, path := range given {
			at := l.origins[key]
			switch own := slices.IndexFunc(l.secretFiles, func(file string) bool { return holds(path, file) }); {
			case HasUserDir(path) || path == "":
			case holds(path, c.DataDir) || holds(c.DataDir, path):
				l.problems.add(at, "is given %s, which overlaps dataDir: its users would reach the secret, the audit log or each other's files", path)
			case own >= 0 && s.Knowledge == nil: // which reads only Markdown
				l.problems.add(at, "is given %s, which holds %s, a file of the gateway's config: give it a folder beside that", path, filepath.Base(l.secretFiles[own]))
			}
		}
	}
}

// folders returns the folders that a child's arguments and variables name.
func (s *Server) folders() []string {
	env := maps.Clone(s.Env)
	maps.DeleteFunc(env, func(name, _ string) bool { return s.Inherits || name == "PATH" || name == "HOME" || name == "TMPDIR" })
	var folders []string
	for _, value := range slices.Concat(s.Args, slices.Collect(maps.Values(env))) {
		for _, part := range append(pathsIn(value), value) {
			if folder := absolute(s.Cwd, part); part != "" && !strings.HasPrefix(value, "http") && !HasUserDir(folder) && isFolder(folder) {
				folders = append(folders, folder)
			}
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// pathsIn splits a value such as --root=DIR, a list, or a container's mount. A drive letter stays with its path.
func pathsIn(value string) (parts []string) {
	for {
		drive := len(filepath.VolumeName(value))
		length := strings.IndexAny(value[drive:], "=,:;")
		if length < 0 {
			return append(parts, value)
		}
		parts, value = append(parts, value[:drive+length]), value[drive+length+1:]
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// holds reports whether path, which need not exist yet, is folder or lies inside it.
func holds(folder, path string) bool {
	inside, err := filepath.Rel(withoutLinks(folder), withoutLinks(path))
	return err == nil && filepath.IsLocal(inside)
}

func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(withoutLinks(parent), filepath.Base(path))
	}
	return path
}
