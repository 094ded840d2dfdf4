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
	p.folder, p.name, _ = strings.Cut(strings.TrimSuffix(path, "/"), "/")
	folder, known := s.Files.Folders[p.folder]
	hidden := strings.Contains("/"+p.name, "/.")
	if p.name == "" && !strings.HasSuffix(path, "//") {
		p.name = "."
	} else if _, err := filepath.Localize(p.name); known && (err != nil || p.name == "." || strings.Contains(p.name, `\`)) {
		return p, builtin.Forbidden(`the path %.300q is not a plain one: it can have no ".", "..", "//" or "\"`, path)
	}
	switch {
	case !known:
		return p, builtin.Mistakef("the path %.300q must start with the name of a folder: %s", path, strings.Join(s.names, ", "))
	case hidden && !s.Files.Hidden:
		return p, builtin.Forbidden("the path %.300q has a name that starts with a dot, and those are hidden", path)
	}
	if folder, err = s.Folder(folder, user.User()); err == nil {
		p.Root, err = os.OpenRoot(folder)
	}
	if err != nil {
		return p, builtin.Outage{Cause: err}
	}
	return p, nil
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
