package frame

import (
	"encoding/json/jsontext"
	"regexp"
	"slices"
)

const (
	// scalar is a string or a number, and plain a member that has one. Before the first member that is
	// not plain, or after the last, nothing can be mistaken for a part of another value.
	scalar   = `"[^"\\\x00-\x1f]*"|-?\d+`
	plain    = `\s*"\w+"\s*:\s*(?:` + scalar + `)\s*`
	idMember = `\s*"id"\s*:\s*(` + scalar + `)\s*`
	start    = `^\s*\{(?:` + plain + `,)*`
)

// Serializers put the id of a message before its body or after it.
var (
	idFirst    = regexp.MustCompile(start + idMember + `,`)
	idLast     = regexp.MustCompile(`,` + idMember + `(?:,` + plain + `)*\}\s*$`)
	isResponse = regexp.MustCompile(start + `\s*"(?:result|error)"\s*:`)
	isRequest  = regexp.MustCompile(start + `\s*"(?:method|params)"\s*:`)
)

// ResponseID finds the id of a response that cannot be parsed whole, or returns nil.
func ResponseID(text []byte) jsontext.Value { return idIn(text, isResponse) }

// RequestID does so for a request.
func RequestID(text []byte) jsontext.Value { return idIn(text, isRequest) }

func idIn(text []byte, kind *regexp.Regexp) jsontext.Value {
	head, tail := text[:min(len(text), endSize)], text[max(len(text)-endSize, 0):]
	found := idFirst.FindSubmatch(head)
	if found == nil {
		found = idLast.FindSubmatch(tail)
	}
	if found == nil || !kind.Match(head) || !jsontext.Value(found[1]).IsValid() {
		return nil
	}
	return slices.Clone(found[1])
}
