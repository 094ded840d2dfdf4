package plugin

import (
	"cmp"
	"io/fs"
	"os"

	"github.com/tetratelabs/wazero/experimental/sys"
	wasi "github.com/tetratelabs/wazero/sys"

	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// writable is a folder that a module cannot leave. In wazero's own it could make a link, and follow that out.
type writable struct {
	sys.FS
	root *os.Root
}

func errno(err error) sys.Errno {
	if builtin.LeadsOut(err) {
		return sys.EPERM
	}
	return sys.UnwrapOSError(err)
}

func (w writable) leadsOut(path string) bool {
	_, err := w.root.Stat(cmp.Or(path, "."))
	return builtin.LeadsOut(err)
}

func (w writable) OpenFile(path string, flag sys.Oflag, perm fs.FileMode) (sys.File, sys.Errno) {
	if w.leadsOut(path) {
		return nil, sys.EPERM
	}
	return w.FS.OpenFile(path, flag, perm)
}

func (w writable) Stat(path string) (wasi.Stat_t, sys.Errno) {
	return stat(w.root.Stat(cmp.Or(path, ".")))
}
func (w writable) Lstat(path string) (wasi.Stat_t, sys.Errno) {
	return stat(w.root.Lstat(cmp.Or(path, ".")))
}

func stat(info fs.FileInfo, err error) (wasi.Stat_t, sys.Errno) {
	if err != nil {
		return wasi.Stat_t{}, errno(err)
	}
	return wasi.NewStat_t(info), 0
}

func (w writable) Mkdir(path string, perm fs.FileMode) sys.Errno {
	return errno(w.root.Mkdir(path, perm))
}
func (w writable) Rename(from, to string) sys.Errno { return errno(w.root.Rename(from, to)) }
func (w writable) Rmdir(path string) sys.Errno      { return errno(w.root.Remove(path)) }
func (w writable) Unlink(path string) sys.Errno     { return errno(w.root.Remove(path)) }

func (writable) Chmod(string, fs.FileMode) sys.Errno    { return sys.ENOSYS }
func (writable) Utimens(string, int64, int64) sys.Errno { return sys.ENOSYS }
func (writable) Link(_, _ string) sys.Errno             { return sys.EPERM }
func (writable) Symlink(_, _ string) sys.Errno          { return sys.EPERM }
func (writable) Readlink(string) (string, sys.Errno)    { return "", sys.EINVAL }
