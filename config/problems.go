package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// place is where a key stands in a file.
type place struct {
	file string
	line int
	key  string // the path of keys that leads to it, as in mcpServers.notes.args[0]
}

func (p place) child(key string, line int) place {
	if p.key != "" && !strings.HasPrefix(key, "[") {
		key = "." + key
	}
	return place{p.file, cmp.Or(line, p.line), p.key + key}
}

type problem struct {
	place
	message string
}

// problems gathers all that is wrong, so that one run reports it all.
type problems []problem

// add notes a problem, unless the same key already has one: that one is the cause.
func (ps *problems) add(at place, format string, args ...any) {
	if at.key == "" || !slices.ContainsFunc(*ps, func(p problem) bool { return p.place == at }) {
		*ps = append(*ps, problem{at, fmt.Sprintf(format, args...)})
	}
}

// within reports whether a problem was found at or below a key.
func (ps *problems) within(at place) bool {
	return slices.ContainsFunc(*ps, func(p problem) bool {
		return p.file == at.file && (p.key == at.key || strings.HasPrefix(p.key, at.key+"."))
	})
}

func (ps *problems) err() error {
	slices.SortStableFunc(*ps, func(a, b problem) int { return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line)) })
	var errs []error
	for _, p := range *ps {
		where := p.file
		if p.line > 0 {
			where += fmt.Sprintf(":%d", p.line)
		}
		if p.key != "" {
			where += ": " + p.key
		}
		errs = append(errs, fmt.Errorf("%s: %s", where, p.message))
	}
	return errors.Join(errs...)
}

// nearest returns the choice that is most like word, and how many edits apart they are.
func nearest(word string, choices []string) (best string, distance int) {
	word = strings.ToLower(word[:min(len(word), 100)])
	for i, choice := range choices {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(choice)); i == 0 || d < distance {
			best, distance = choice, d
		}
	}
	return best, distance
}

// Suggest says what may have been meant by a word that is not among choices.
func Suggest(word string, choices []string) string {
	if best, distance := nearest(word, choices); best != "" && distance <= max(2, len(best)/3) {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "expected one of: " + strings.Join(choices, ", ")
}
