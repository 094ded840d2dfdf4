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

// walk gives visit the files and folders that are chosen. It returns a notice of what it could not visit.
func (s *server) walk(ctx context.Context, call builtin.Call, w where, recursive bool, visit func(p place, name string, info fs.FileInfo) error) (notices []string, _ error) {
	if _, err := path.Match(w.Name, ""); err != nil || strings.Contains(w.Name, "/") {
		return nil, builtin.Mistakef("%.100q is not a pattern for a file's name, such as *.csv", w.Name)
	}
	starts := []string{w.Path}
	if w.Path == "" {
		starts = s.names
	}
	for _, start := range starts {
		p, err := s.open(call.Caller, start)
		if err != nil {
			return nil, err
		}
		walker := builtin.Walker{Root: p.Root, Hidden: s.Files.Hidden, Visit: func(name string, info fs.FileInfo) (err error) {
			if fits, _ := path.Match(cmp.Or(w.Name, "*"), path.Base(name)); fits {
				err = visit(p, name, info)
			}
			if err == nil && !recursive {
				return fs.SkipDir
			}
			return err
		}, Unreadable: func(name string, err error) {
			notices = append(notices, fmt.Sprintf("[%s could not be read: %v]", p.shown(name), builtin.Cause(err)))
		}}
		if info, failed := p.Stat(p.name); failed == nil && info.Mode().IsRegular() {
			err = visit(p, p.name, info)
		} else {
			err = walker.Walk(ctx, p.name)
		}
		switch _ = p.Close(); {
		case errors.Is(err, errEnough):
			return notices, nil
		case errors.Is(err, builtin.ErrTooMany):
			notices = append(notices, fmt.Sprintf("[Truncated: %s was not gone through to its end, since %v.]", start, err))
		case err != nil:
			return nil, explain(start, err)
		}
	}
	return notices, nil
}

func (s *server) list(ctx context.Context, call builtin.Call, args struct {
	where
	Recursive bool `json:"recursive,omitzero" jsonschema:"Also list the folders within it"`
	builtin.Paging
},
) (wire.Result, error) {
	var text []byte
	notices, err := s.walk(ctx, call, args.where, args.Recursive, func(p place, name string, info fs.FileInfo) error {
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
		text = []byte("There is no such file.\n")
	}
	return args.Result(append(text, strings.Join(notices, "\n")...))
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
		return args.Result(text)
	}
	mediaType, _, _ := strings.Cut(http.DetectContentType(data), ";")
	return builtin.Blocks(builtin.Binary((&url.URL{Scheme: "file", Path: "/" + args.Path}).String(), mediaType, data),
		wire.TextBlock(fmt.Sprintf("The file is not text in UTF-8. It has %d bytes, and looks like %s.", len(data), mediaType))), nil
}

func (s *server) search(ctx context.Context, call builtin.Call, args struct {
	Query string `json:"query" jsonschema:"The text to find, in any case"`
	Regex bool   `json:"regex,omitzero" jsonschema:"Take the query as a regular expression (RE2), in which case counts"`
	where
	Limit uint `json:"limit,omitzero" jsonschema:"The most lines to return: 100 by default, and up to 1000"`
},
) (wire.Result, error) {
	matches, err := matcher(args.Query, args.Regex)
	if err != nil {
		return wire.Result{}, err
	}
	var lines []string
	limit, unread := int(min(cmp.Or(args.Limit, 100), 1000)), 0
	notices, err := s.walk(ctx, call, args.where, true, func(p place, name string, info fs.FileInfo) error {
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
			if number, line = number+1, bytes.TrimRight(line, "\r\n"); !matches(line) {
				continue
			} else if len(lines) == limit {
				lines = append(lines, fmt.Sprintf("[Truncated: more than %d lines match.]", limit))
				return errEnough
			}
			lines = append(lines, fmt.Sprintf("%s:%d: %s", wire.Visible(p.shown(name)), number, wire.Clip(string(line[:min(len(line), 301)]), 300)))
		}
		return nil
	})
	if lines == nil {
		lines = []string{"No line matches."}
	}
	if unread > 0 {
		notices = append(notices, fmt.Sprintf("[%d files were not searched: they are not UTF-8 text, are larger than %v, or cannot be read.]", unread, s.Files.MaxBytes))
	}
	return builtin.Text(strings.Join(append(lines, notices...), "\n")), err
}

func matcher(query string, isRegex bool) (func([]byte) bool, error) {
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
	return pattern.Match, nil
}
