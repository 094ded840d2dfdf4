package plugin

import (
	"cmp"
	"io/fs"
	"os"

	"github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	wasi "github.com/tetratelabs/wazero/sys"

	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// folder is one that a module cannot leave. In wazero's own it could follow a link out, and make one.
type folder struct {
	sys.UnimplementedFS
	root *os.Root
}

func errno(err error) sys.Errno {
	if builtin.LeadsOut(err) {
		return sys.EPERM
	}
	return sys.UnwrapOSError(err)
}

var openFlags = map[sys.Oflag]int{
	sys.O_RDWR: os.O_RDWR, sys.O_WRONLY: os.O_WRONLY, sys.O_APPEND: os.O_APPEND, sys.O_CREAT: os.O_CREATE, sys.O_EXCL: os.O_EXCL, sys.O_TRUNC: os.O_TRUNC,
}

// opener is the [fs.FS] by which wazero makes one of its files of an open one.
type opener func() (fs.File, error)

func (o opener) Open(string) (fs.File, error) { return o() }

// file adds what wazero's adapter lacks.
type file struct {
	sys.File
	open *os.File
}

func (f *file) Truncate(size int64) sys.Errno { return errno(f.open.Truncate(size)) }
func (f *file) Sync() sys.Errno               { return errno(f.open.Sync()) }

func (f folder) OpenFile(path string, flag sys.Oflag, perm fs.FileMode) (sys.File, sys.Errno) {
	flags, opened := 0, new(file)
	for theirs, ours := range openFlags {
		if flag&theirs != 0 {
			flags |= ours
		}
	}
	adapter := sysfs.AdaptFS{FS: opener(func() (_ fs.File, err error) {
		if opened.open, err = f.root.OpenFile(cmp.Or(path, "."), flags, perm); err != nil {
			return nil, errno(err)
		}
		return opened.open, nil
	})}
	var failed sys.Errno
	if opened.File, failed = adapter.OpenFile(path, flag, perm); failed != 0 {
		return nil, failed
	}
	return opened, 0
}

func (f folder) Stat(path string) (wasi.Stat_t, sys.Errno) {
	return stat(f.root.Stat(cmp.Or(path, ".")))
}

func (f folder) Lstat(path string) (wasi.Stat_t, sys.Errno) {
	return stat(f.root.Lstat(cmp.Or(path, ".")))
}

func stat(info fs.FileInfo, err error) (wasi.Stat_t, sys.Errno) {
	if err != nil {
		return wasi.Stat_t{}, errno(err)
	}
	return wasi.NewStat_t(info), 0
}

func (f folder) Mkdir(path string, perm fs.FileMode) sys.Errno {
	return errno(f.root.Mkdir(path, perm))
}
func (f folder) Rename(from, to string) sys.Errno { return errno(f.root.Rename(from, to)) }
func (f folder) Rmdir(path string) sys.Errno      { return f.remove(path, true, sys.ENOTDIR) }
func (f folder) Unlink(path string) sys.Errno     { return f.remove(path, false, sys.EISDIR) }

func (f folder) remove(path string, isFolder bool, otherwise sys.Errno) sys.Errno {
	if info, err := f.root.Lstat(path); err == nil && info.IsDir() != isFolder {
		return otherwise
	}
	return errno(f.root.Remove(path))
}

// readOnly is a folder that cannot be changed.
type readOnly struct{ sysfs.ReadFS }

// OpenFile also refuses the flags with which opening to read would make or empty a file.
func (r *readOnly) OpenFile(path string, flag sys.Oflag, perm fs.FileMode) (sys.File, sys.Errno) {
	if flag&(sys.O_CREAT|sys.O_TRUNC|sys.O_WRONLY|sys.O_RDWR) != 0 {
		return nil, sys.EROFS
	}
	return r.ReadFS.OpenFile(path, flag, perm)
}
