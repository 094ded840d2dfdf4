package knowledge

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// The most that one file, and all of a server's, can have.
const maxFile, maxTotal = config.Size(16 << 20), config.Size(256 << 20)

// walkMarkdown gives visit each Markdown file below a folder, with a way to read it. It opens the folder anew each
// time and then keeps to that, so that a link which is swapped for another is followed, and never half.
func walkMarkdown(ctx context.Context, folder string, offer *builtin.Offer, visit func(name string, info fs.FileInfo, read func() ([]byte, error)) error) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	skip := func(name string, err error) { offer.Warn("skipped %s: %v", name, builtin.Cause(err)) }
	size := int64(0)
	w := builtin.Walker{Root: root, Unreadable: skip, Visit: func(name string, info fs.FileInfo) error {
		switch {
		case info.IsDir() && path.Base(name) == "node_modules":
			return fs.SkipDir
		case info.IsDir() || !slices.Contains([]string{".md", ".markdown", ".mdx"}, strings.ToLower(path.Ext(name))):
			return nil
		}
		if size += min(info.Size(), int64(maxFile)); size > int64(maxTotal) {
			return fmt.Errorf("it has more than %v of Markdown", maxTotal)
		} else if err := visit(name, info, func() ([]byte, error) { return builtin.ReadText(root, name, maxFile) }); err != nil {
			skip(name, err)
		}
		return nil
	}}
	if err := w.Walk(ctx, "."); err != nil {
		return fmt.Errorf("%s: %w", folder, err)
	}
	if size == 0 {
		offer.Warn("%s has no Markdown file", folder)
	}
	return nil
}

// readFolder reads only the files that have changed.
func (s *server) readFolder(ctx context.Context, before *library, offer *builtin.Offer) (all []*document, _ error) {
	err := walkMarkdown(ctx, s.Knowledge.Folder, offer, func(name string, info fs.FileInfo, read func() ([]byte, error)) error {
		d := before.byURI[uriOf(name)]
		if d == nil || !builtin.Unchanged(d.file, info) {
			text, err := read()
			if err != nil {
				return err
			}
			d = newDocument(name, text)
			d.file = info
		}
		all = append(all, d)
		return nil
	})
	return all, err
}
