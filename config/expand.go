package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// userDirMark stands for ${userDir} until a user is known. No value can hold a
// NUL, so the text of a variable is never taken for it.
const userDirMark = "\x00userDir\x00"

// WithUserDir returns a value with ${userDir} filled in.
func WithUserDir(value, dir string) string { return strings.ReplaceAll(value, userDirMark, dir) }

// HasUserDir reports whether a value has ${userDir}.
func HasUserDir(value string) bool { return strings.Contains(value, userDirMark) }

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// userDirKeys matches the keys whose values a child process gets, and the folders of built-ins.
	userDirKeys = regexp.MustCompile(`\.(args\[\d+\]|env\..+|cwd|(files|plugin)\.folders\..+)$`)
)

// expander fills in the ${...} references of one file.
type expander struct {
	dir      string // the file's folder
	readFile func(path string) ([]byte, error)
	expanded []string // what variables and files gave, since any of it may be secret
}

func (x *expander) expand(value, key string) (string, error) {
	if strings.ContainsRune(value, 0) {
		return "", errors.New("holds a NUL character")
	}
	var errs []string
	value = reference.ReplaceAllStringFunc(value, func(ref string) string {
		text, err := x.lookup(ref, key)
		if err != nil {
			errs = append(errs, err.Error())
		}
		return text
	})
	if errs != nil {
		return "", errors.New(strings.Join(errs, "; "))
	}
	return value, nil
}

func (x *expander) lookup(ref, key string) (string, error) {
	if ref == "$${" {
		return "${", nil
	}
	name, closed := strings.CutSuffix(ref[len("${"):], "}")
	if !closed {
		return "", errors.New("has ${ with no closing }: write $${ for the characters themselves")
	}
	switch name {
	case "userDir":
		if !userDirKeys.MatchString(key) {
			return "", errors.New("${userDir} works only in a server's args, env and cwd, and in the folders of files and plugin")
		}
		return userDirMark, nil
	case "userHome":
		return os.UserHomeDir()
	case "workspaceFolder":
		return x.workspace(), nil
	case "workspaceFolderBasename":
		return filepath.Base(x.workspace()), nil
	case "pathSeparator", "/":
		return string(filepath.Separator), nil
	}
	name, fallback, hasFallback := strings.Cut(name, ":-")
	if path, ok := strings.CutPrefix(name, "file:"); ok && !hasFallback {
		return x.file(path)
	}
	if id, ok := strings.CutPrefix(name, "input:"); ok {
		name = strings.ToUpper(separators.ReplaceAllString(strings.ToLower(id), "_"))
	}
	if name = strings.TrimPrefix(name, "env:"); !variable.MatchString(name) || strings.Contains(fallback, "${") {
		return "", fmt.Errorf("%+q is not a reference that the gateway knows: write $${ for the characters ${ themselves", ref)
	}
	value, set := os.LookupEnv(name)
	switch {
	case value == "" && hasFallback:
		return fallback, nil
	case !set:
		return "", fmt.Errorf("the environment variable %s is not set", name)
	}
	x.expanded = append(x.expanded, value)
	return value, nil
}

func (x *expander) file(path string) (string, error) {
	data, err := x.readFile(absolute(x.dir, path))
	if err != nil {
		return "", fmt.Errorf("${file:%s}: %w", path, err)
	}
	text := strings.TrimRight(string(data), "\r\n")
	if strings.ContainsRune(text, 0) {
		return "", fmt.Errorf("${file:%s} holds a NUL character", path)
	}
	x.expanded = append(x.expanded, text)
	return text, nil
}

// workspace returns the project that the file belongs to. Clients keep a
// project's server list in a folder of their own inside it.
func (x *expander) workspace() string {
	switch filepath.Base(x.dir) {
	case ".vscode", ".cursor", ".gemini", ".roo":
		return filepath.Dir(x.dir)
	}
	return x.dir
}

// absolute resolves a path from a file in dir.
func absolute(dir, path string) string {
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, path[1:])
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	if strings.HasPrefix(filepath.ToSlash(path), "/") { // on Windows, which has a root for each drive
		return filepath.Clean(filepath.VolumeName(dir) + path)
	}
	return filepath.Join(dir, path)
}
