package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// change runs do on a place that may be written.
func (s *server) change(call builtin.Call, path, done string, do func(place) error) (wire.Result, error) {
	p, err := s.open(call.Caller, path)
	if err != nil {
		return wire.Result{}, err
	}
	defer p.Close()
	if !slices.Contains(s.Files.Writable, p.folder) || p.name == "." {
		return wire.Result{}, builtin.Forbidden("%.300q is not within a folder that may be written", path)
	}
	return builtin.Text(done), explain(path, do(p))
}

func (s *server) write(_ context.Context, call builtin.Call, args struct {
	Path   string  `json:"path"`
	Text   *string `json:"text,omitzero" jsonschema:"The content, if it is text"`
	Base64 *string `json:"base64,omitzero" jsonschema:"The content otherwise"`
},
) (wire.Result, error) {
	content, err := builtin.Bytes(args.Text, args.Base64)
	if err != nil {
		return wire.Result{}, err
	} else if len(content) > int(s.Files.MaxBytes) {
		return wire.Result{}, wire.Limited("a file can have %v (maxBytes)", s.Files.MaxBytes)
	}
	return s.change(call, args.Path, fmt.Sprintf("Wrote %d bytes to %s.", len(content), args.Path), func(p place) error { return p.replace(content) })
}

// replace leaves a file either as it was or whole.
func (p place) replace(content []byte) error {
	before, err := p.Lstat(p.name)
	if err == nil && !before.Mode().IsRegular() {
		return builtin.ErrNotAFile
	} else if err == nil && before.Mode()&0o200 == 0 {
		return fs.ErrPermission
	} else if err := p.MkdirAll(path.Dir(p.name), 0o777); err != nil {
		return err
	}
	temporary := path.Join(path.Dir(p.name), ".writing-"+rand.Text())
	file, err := p.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer p.Remove(temporary) //nolint:errcheck // it is gone if all went well
	if before != nil {
		err = file.Chmod(before.Mode().Perm())
	}
	if err == nil {
		_, err = file.Write(content)
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return p.Rename(temporary, p.name)
}

func (s *server) delete(_ context.Context, call builtin.Call, args struct {
	Path string `json:"path"`
},
) (wire.Result, error) {
	return s.change(call, args.Path, "Deleted "+args.Path+".", func(p place) error { return p.Remove(p.name) })
}
