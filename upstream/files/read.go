package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// where is the arguments that choose some files.
type where struct {
	Path string `json:"path,omitzero" jsonschema:"A folder; by default all of them"`
	Name string `json:"name,omitzero" jsonschema:"Only files whose name fits this pattern, such as *.csv"`
}

// errEnough ends a walk.
var errEnough = errors.New("enough")

// walk gives visit the files and folders that are chosen. It returns remarks on what it could not visit.
func (s *server) walk(ctx context.Context, call builtin.Call, w where, recursive bool, visit func(p place, name string, info fs.FileInfo) error) (remarks []wire.Object, _ error) {
	if _, err := path.Match(w.Name, ""); err != nil || strings.Contains(w.Name, "/") {
		return nil, builtin.Mistakef("%.100q is not a pattern for a file's name, such as *.csv", w.Name)
	}
	starts := []string{w.Path}
	if w.Path == "" {
		starts = s.names
	}
	for _, start := range starts {
		p, err := s.open(call.Caller, strings.TrimSuffix(start, "/"))
		if err != nil {
			return nil, err
		}
		walker := builtin.Walker{Root: p.Root, Hidden: s.Files.Hidden, Shuns: func(name string) bool { return s.hides(p, name) }, Visit: func(name string, info fs.FileInfo) (err error) {
			if fits, _ := path.Match(cmp.Or(strings.ToLower(w.Name), "*"), strings.ToLower(path.Base(name))); fits {
				err = visit(p, name, info)
			}
			if err == nil && !recursive {
				return fs.SkipDir
			}
			return err
		}, Unreadable: func(name string, err error) {
			if len(remarks) < 20 {
				remarks = append(remarks, call.Cut(fmt.Sprintf("[%s could not be read: %v]", p.shown(name), builtin.Cause(err))))
			}
		}}
		if info, failed := p.Stat(p.name); failed == nil && info.Mode().IsRegular() && !strings.HasSuffix(start, "/") {
			err = visit(p, p.name, info)
		} else {
			err = walker.Walk(ctx, p.name)
		}
		switch _ = p.Close(); {
		case errors.Is(err, errEnough):
			return remarks, nil
		case errors.Is(err, builtin.ErrTooMany):
			remarks = append(remarks, call.Cut(fmt.Sprintf("[Truncated: %s was not gone through to its end, since %v.]", start, err)))
		case err != nil:
			return nil, explain(start, err)
		}
	}
	return remarks, nil
}

func (s *server) list(ctx context.Context, call builtin.Call, args struct {
	where
	Recursive bool `json:"recursive,omitzero" jsonschema:"Also list the folders within it"`
	builtin.Paging
},
) (wire.Result, error) {
	var text []byte
	remarks, err := s.walk(ctx, call, args.where, args.Recursive, func(p place, name string, info fs.FileInfo) error {
		if text = append(text, wire.Visible(p.shown(name))...); info.IsDir() {
			text = append(text, "/\n"...)
		} else {
			text = fmt.Appendf(text, "\t%d bytes\t%s\n", info.Size(), info.ModTime().UTC().Format(time.RFC3339))
		}
		return nil
	})
	if err != nil {
		return wire.Result{}, err
	} else if text == nil {
		return builtin.Blocks(append(remarks, call.Remark("There is no such file."))...), nil
	}
	return call.Page(args.Paging, text, remarks...)
}

// content returns a file's bytes, and its text if it is text.
func (s *server) content(p place, name string) (data, text []byte, isText bool, _ error) {
	file, info, err := builtin.Open(p.Root, name)
	if err != nil {
		return nil, nil, false, err
	}
	defer file.Close()
	if info.Size() > int64(s.Files.MaxBytes) {
		return nil, nil, false, wire.Limited("%.300q has %d bytes, and a file can have %v (maxBytes)", p.shown(name), info.Size(), s.Files.MaxBytes)
	}
	read := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := read.ReadFrom(io.LimitReader(file, int64(s.Files.MaxBytes))); err != nil {
		return nil, nil, false, err
	}
	text, err = config.Text(read.Bytes())
	return read.Bytes(), text, err == nil && bytes.IndexByte(text, 0) < 0, nil
}

func (s *server) read(_ context.Context, call builtin.Call, args struct {
	Path string `json:"path"`
	builtin.Paging
},
) (wire.Result, error) {
	p, err := s.open(call.Caller, args.Path)
	if err != nil {
		return wire.Result{}, err
	}
	defer p.Close()
	data, text, isText, err := s.content(p, p.name)
	if err != nil {
		return wire.Result{}, explain(args.Path, err)
	} else if isText {
		return call.Page(args.Paging, text)
	}
	mediaType, _, _ := strings.Cut(http.DetectContentType(data), ";")
	return builtin.Blocks(builtin.Binary((&url.URL{Scheme: "file", Path: "/" + args.Path}).String(), mediaType, data),
		call.Remark(fmt.Sprintf("The file is not text in UTF-8. It has %d bytes, and looks like %s.", len(data), mediaType))), nil
}

func (s *server) search(ctx context.Context, call builtin.Call, args struct {
	Query string `json:"query" jsonschema:"The text to find, in any case"`
	Regex bool   `json:"regex,omitzero" jsonschema:"Take the query as a regular expression (RE2), in which case counts"`
	where
	Limit uint `json:"limit,omitzero" jsonschema:"The most lines to return: 100 by default, and up to 1000"`
},
) (wire.Result, error) {
	matches, err := matcher(ctx, args.Query, args.Regex)
	if err != nil {
		return wire.Result{}, err
	}
	var lines []string
	limit, unread, more := int(min(cmp.Or(args.Limit, 100), 1000)), 0, false
	remarks, err := s.walk(ctx, call, args.where, true, func(p place, name string, info fs.FileInfo) error {
		if info.IsDir() {
			return nil
		}
		_, text, isText, _ := s.content(p, name)
		if !isText {
			unread++
			return nil
		} else if !args.Regex && !matches(text) {
			return nil
		}
		number := 0
		for line := range bytes.Lines(text) {
			number, line = number+1, bytes.TrimRight(line, "\r\n")
			switch found := matches(line); {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case !found:
				continue
			case len(lines) == limit:
				more = true
				return errEnough
			}
			lines = append(lines, fmt.Sprintf("%s:%d: %s", wire.Visible(p.shown(name)), number, wire.Clip(string(line[:min(len(line), 301)]), 300)))
		}
		return nil
	})
	if more {
		remarks = append(remarks, call.Cut(fmt.Sprintf("[Truncated: more than %d lines match.]", limit)))
	}
	if unread > 0 {
		remarks = append(remarks, call.Remark(fmt.Sprintf("[%d files were not searched: they are not UTF-8 text, are larger than %v, or cannot be read.]", unread, s.Files.MaxBytes)))
	}
	found := wire.TextBlock(strings.Join(lines, "\n"))
	if lines == nil {
		found = call.Remark("No line matches.")
	}
	return builtin.Blocks(append([]wire.Object{found}, remarks...)...), err
}

func matcher(ctx context.Context, query string, isRegex bool) (func([]byte) bool, error) {
	const longest = 1000
	if query == "" || len(query) > longest {
		return nil, builtin.Mistakef("the query must have from 1 to %d bytes", longest)
	} else if lower := bytes.ToLower([]byte(query)); !isRegex {
		return func(text []byte) bool { return bytes.Contains(bytes.ToLower(text), lower) }, nil
	}
	pattern, err := regexp.Compile(query)
	if err != nil {
		return nil, builtin.Mistake(err.Error())
	}
	return func(line []byte) bool {
		if len(line) < 256 {
			return pattern.Match(line)
		}
		return pattern.MatchReader(stoppable{ctx, bytes.NewReader(line)}) // a large pattern can take minutes for a long line
	}, nil
}

type stoppable struct {
	ctx context.Context
	*bytes.Reader
}

func (s stoppable) ReadRune() (rune, int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return s.Reader.ReadRune()
}
