// Package files lists, reads, searches and writes the files below some folders.
package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

type server struct {
	*builtin.Env
	*builtin.Tools
	names []string // of the folders
}

// New returns the server of some folders.
func New(env *builtin.Env) builtin.Server {
	s := &server{Env: env, names: slices.Sorted(maps.Keys(env.Files.Folders))}
	paths := " A path starts with the name of a folder: " + strings.Join(s.names, ", ") + "."
	tools := []builtin.Tool{
		builtin.NewTool("list", "List the files in a folder, with their sizes."+paths, builtin.Reads, s.list),
		builtin.NewTool("read", "Read a file: text, an image or other bytes."+paths, builtin.Reads, s.read),
		builtin.NewTool("search", "Find the lines that hold a text, in the files below a folder."+paths, builtin.Reads, s.search),
	}
	if writable := " Only in these folders: " + strings.Join(env.Files.Writable, ", ") + "."; len(env.Files.Writable) > 0 {
		tools = append(tools,
			builtin.NewTool("write", "Make a file, or replace all of one."+writable, builtin.Replaces, s.write),
			builtin.NewTool("delete", "Delete a file, or a folder that is empty."+writable, builtin.Replaces, s.delete))
	}
	s.Tools = builtin.NewTools(tools...)
	return s
}

func (s *server) List(ctx context.Context) (*builtin.Offer, error) {
	for _, name := range s.names {
		if folder := s.Files.Folders[name]; !config.HasUserDir(folder) {
			root, err := os.OpenRoot(folder)
			if err != nil {
				return nil, fmt.Errorf("the folder %s: %w", name, err)
			}
			_ = root.Close()
		}
	}
	return s.Tools.List(ctx)
}

// place is what a caller's path leads to.
type place struct {
	*os.Root
	folder string // its name
	name   string // within the root
}

// shown returns the path under which callers know a name within the root.
func (p place) shown(name string) string { return strings.TrimSuffix(p.folder+"/"+name, "/.") }

// open takes each file under one spelling only, so that a rule on a path cannot be got round by another.
func (s *server) open(user *wire.Caller, path string) (p place, err error) {
	p.folder, p.name, _ = strings.Cut(path, "/")
	folder, known := s.Files.Folders[p.folder]
	if len(path) > builtin.LongestPath {
		return p, builtin.Mistakef("a path can have %d bytes", builtin.LongestPath)
	}
	if path == p.folder {
		p.name = "."
	} else if _, err := filepath.Localize(p.name); known && (err != nil || p.name == "." || strings.Contains(p.name, `\`)) {
		return p, builtin.Forbidden(`the path %.300q is not a plain one: it can have no ".", "..", "//" or "\", and no "/" at its end`, path)
	}
	if !known {
		return p, builtin.Mistakef("the path %.300q must start with the name of a folder: %s", path, strings.Join(s.names, ", "))
	}
	if folder, err = s.Folder(folder, user.User()); err == nil {
		p.Root, err = os.OpenRoot(folder)
	}
	if err != nil {
		return p, builtin.Outage{Cause: err}
	} else if s.hides(p, p.name) {
		_ = p.Close()
		return p, builtin.Forbidden("the path %.300q leads to a name that starts with a dot, and those are hidden", path)
	}
	return p, nil
}

// dotName leaves out those such as ..data, through which Kubernetes links each file of a volume.
var dotName = regexp.MustCompile(`(^|/)\.[^./]`)

// hides reports whether a name is a hidden one, or leads to one through a link.
func (s *server) hides(p place, name string) bool {
	if s.Files.Hidden || name == "." {
		return false
	} else if strings.Contains("/"+name, "/.") {
		return true
	}
	root, _ := filepath.EvalSymlinks(p.Name())
	for ; name != "."; name = filepath.Dir(name) { // its last parts may be still to be made
		if target, err := filepath.EvalSymlinks(filepath.Join(root, name)); err == nil {
			inside, _ := filepath.Rel(root, target)
			return filepath.IsLocal(inside) && dotName.MatchString(filepath.ToSlash(inside))
		}
	}
	return false
}

// explain returns the error of a file as a caller may have it.
func explain(path string, err error) error {
	_, isOwn := errors.AsType[*wire.Error](err)
	switch {
	case err == nil || isOwn:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return builtin.Mistakef("there is no %.300q", path)
	case builtin.LeadsOut(err):
		return builtin.Forbidden("the path %.300q has a link that leads out of its folder", path)
	}
	return builtin.Mistakef("%.300q: %v", path, builtin.Cause(err))
}
