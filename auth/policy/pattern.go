package policy

import (
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// glob is a text split at each *, which stands for any characters, slashes
// included. No other character is special, since URIs are full of them.
type glob []string

func (g glob) match(text string) bool {
	last := len(g) - 1
	if last == 0 {
		return text == g[0]
	}
	text, ok := strings.CutPrefix(text, g[0])
	for _, part := range g[1:last] {
		if ok {
			_, text, ok = strings.Cut(text, part)
		}
	}
	return ok && strings.HasSuffix(text, g[last])
}

// pattern is one entry of a rule's list.
type pattern struct {
	glob
	canonical  glob // for URIs in their canonical form
	everything bool
	hasQuery   bool
}

func newPattern(text string) pattern {
	return pattern{
		glob:       strings.Split(text, "*"),
		canonical:  strings.Split(canonical(text), "*"),
		everything: strings.Trim(text, "*") == "",
		hasQuery:   strings.ContainsAny(text, "?#"),
	}
}

// reaches reports whether the pattern matches t, or could match a URI made from it.
func (p pattern) reaches(t Target) bool {
	fixed, _, _ := strings.Cut(t.Name, "{")
	start := p.glob[0]
	return p.match(t.Name) || t.Kind == wire.Template && (strings.HasPrefix(start, fixed) || len(p.glob) > 1 && strings.HasPrefix(fixed, start))
}

type patterns []pattern

func newPatterns(texts []string) (ps patterns) {
	for _, text := range texts {
		ps = append(ps, newPattern(text))
	}
	return ps
}

func (ps patterns) match(text string) bool {
	for i := range ps {
		if ps[i].everything || ps[i].match(text) {
			return true
		}
	}
	return false
}

// Selection returns a test for names: that one of include matches, if it is not nil,
// and none of exclude.
func Selection(include, exclude []string) func(name string) bool {
	included, excluded := newPatterns(include), newPatterns(exclude)
	return func(name string) bool { return (include == nil || included.match(name)) && !excluded.match(name) }
}

// Match reports whether a name matches a pattern.
func Match(pattern, name string) bool { return glob(strings.Split(pattern, "*")).match(name) }
