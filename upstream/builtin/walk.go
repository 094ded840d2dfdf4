package builtin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/mcpgateway/mcp-gateway/config"
)

// ErrNotAFile is the error for opening a folder, a pipe or a device.
var ErrNotAFile = errors.New("it is not a plain file")

// Open opens a plain file to read it. It does not wait for a pipe.
func Open(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, nil, ErrNotAFile
	}
	return file, info, nil
}

// ReadText returns the text of a plain file.
func ReadText(root *os.Root, name string, limit config.Size) ([]byte, error) {
	file, _, err := Open(root, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return config.ReadText(file, limit)
}

// Unchanged reports whether a file seems to be as it was.
func Unchanged(before, now fs.FileInfo) bool {
	return config.Sources{"": before}.Equal(config.Sources{"": now})
}

// maxWalked bounds a walk, which links can make long in a small tree.
const maxWalked = 200_000

// LongestPath bounds how deep a tree is followed, since each name below repeats the path.
const LongestPath = 1024

// ErrTooMany ends a walk at that bound.
var ErrTooMany = fmt.Errorf("it has more than %d files and folders", maxWalked)

// Walker visits a tree in the order of its names. It follows the links that stay within its root, and leaves out the others.
type Walker struct {
	Root *os.Root
	// Hidden has it visit names that start with a dot.
	Hidden bool
	// Shuns, unless it is nil, names the links that it is not to follow.
	Shuns func(name string) bool
	// Visit gets each file and folder. For a folder it can return [fs.SkipDir].
	Visit func(name string, info fs.FileInfo) error
	// Unreadable gets each folder below the first that cannot be read.
	Unreadable func(name string, err error)

	above  []fs.FileInfo
	walked int
}

// Walk visits what is below a folder.
func (w *Walker) Walk(ctx context.Context, folder string) error {
	self, err := w.Root.Stat(folder)
	var entries []fs.DirEntry
	switch {
	case err != nil:
	case !self.IsDir():
		err = syscall.ENOTDIR
	case len(folder) > LongestPath:
		err = syscall.ENAMETOOLONG
	case !slices.ContainsFunc(w.above, func(other fs.FileInfo) bool { return os.SameFile(self, other) }):
		entries, err = fs.ReadDir(w.Root.FS(), folder)
	}
	if err != nil && w.above != nil {
		w.Unreadable(folder, err)
		return nil
	} else if err != nil {
		return err
	}
	w.above = append(w.above, self)
	defer func() { w.above = w.above[:len(w.above)-1] }()
	for _, entry := range entries {
		if w.walked++; w.walked > maxWalked {
			return ErrTooMany
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if w.Hidden || !strings.HasPrefix(entry.Name(), ".") {
			if err := w.visit(ctx, path.Join(folder, entry.Name()), entry); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Walker) visit(ctx context.Context, name string, entry fs.DirEntry) error {
	info, gone := entry.Info()
	if entry.Type() == fs.ModeSymlink {
		if w.Shuns != nil && w.Shuns(name) {
			return nil
		}
		info, gone = w.Root.Stat(name)
	}
	if gone != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return nil //nolint:nilerr // it has just been removed, or leads out of the root
	}
	switch err := w.Visit(name, info); {
	case errors.Is(err, fs.SkipDir):
		return nil
	case err != nil || !info.IsDir():
		return err
	}
	return w.Walk(ctx, name)
}

// Cause returns a file's error without its path, which is the machine's.
func Cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return Cause(e.Err)
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

// LeadsOut reports whether an [os.Root] has refused a path for that. The package os does not export the error.
func LeadsOut(err error) bool { return err != nil && Cause(err).Error() == "path escapes from parent" }
