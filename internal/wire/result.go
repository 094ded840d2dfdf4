package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// Result is the result of a request.
type Result struct {
	Fields Object

	uris    []uriSpan // found while scanning, so that large content is read once
	summary Summary   // known ahead for results that are served many times
}

// uriSpan locates a resource URI, as a JSON string, inside the value of a field.
type uriSpan struct {
	field      string
	start, end int
	link       bool
}

// NewResult returns a result with the given members.
func NewResult(members ...Member) Result { return Result{Fields: members} }

// ParseResult reads a result that lies inside another message.
func ParseResult(v Value) (r Result, err error) {
	err = scan(v, 0, true, func(s *scanner) error {
		r, err = s.result()
		return err
	})
	return r, err
}

// NeedsInput reports whether the result asks for another round.
func (r Result) NeedsInput() bool { return r.Fields.Text("resultType") == "input_required" }

// ToolError returns a tool result that tells the model what went wrong.
func ToolError(text string) Result {
	return NewResult(Member{"content", TextContent(text)}, Member{"isError", Value("true")})
}

// TextContent returns the content of a result that is one text.
func TextContent(text string) Value {
	const opening = `[{"type":"text","text":`
	return append(AppendQuote(append(make(Value, 0, len(opening)+len(text)+len(text)/8+8), opening...), text), "}]"...)
}

// TextBlock returns one block of content.
func TextBlock(text string) Object { return Object{Text("type", "text"), Text("text", text)} }

// carriesURIs reports whether the protocol puts resource URIs below a member.
func carriesURIs(name string) bool {
	return name == "content" || name == "contents" || name == "messages" || name == "resource"
}

func (s *scanner) result() (Result, error) {
	r := Result{Fields: make(Object, 0, 4)}
	err := s.members(func(name string) error {
		read, before := s.skip, len(r.uris)
		if carriesURIs(name) && s.maxDepth == 0 {
			read = func() error { return s.findURIs(&r.uris) }
		}
		v, err := s.span(read)
		base := s.offset() - len(v)
		for i := before; i < len(r.uris); i++ {
			u := &r.uris[i]
			u.field, u.start, u.end = name, u.start-base, u.end-base
		}
		if len(r.uris) > 0 && r.Fields.Get(name) != nil {
			return Errorf(CodeInternal, "%q appears twice in the result", name)
		}
		r.Fields = append(r.Fields, Member{name, v})
		return err
	})
	return r, err
}

// findURIs reads content blocks, resource contents or prompt messages, and notes
// where their URIs are in the text.
func (s *scanner) findURIs(found *[]uriSpan) error {
	switch s.dec.PeekKind() {
	case '[':
		return s.elements(']', func(int) error { return s.findURIs(found) })
	case '{':
	default:
		return s.skip()
	}
	own, kind := -1, ""
	err := s.members(func(name string) error {
		if carriesURIs(name) {
			return s.findURIs(found)
		}
		v, err := s.value()
		switch {
		case name == "uri" && v.Kind() == '"':
			own = len(*found)
			*found = append(*found, uriSpan{start: s.offset() - len(v), end: s.offset()})
		case name == "type":
			kind = memberName(v)
		}
		return err
	})
	switch {
	case own < 0 || kind == "":
	case kind == "resource_link":
		(*found)[own].link = true
	default: // a content type that the gateway does not know passes untouched
		*found = slices.Delete(*found, own, own+1)
	}
	return err
}

// URIs yields the resource URIs in the content of a server's result.
func (r Result) URIs(yield func(string) bool) {
	for _, u := range r.uris {
		if uri, _ := Unquote(r.Fields.Get(u.field)[u.start:u.end]); !yield(uri) {
			return
		}
	}
}

// MapURIs returns the result of a server with each resource URI in its content
// replaced by mapping. link says that the URI is a resource_link's.
func (r Result) MapURIs(mapping func(uri string, link bool) string) Result {
	for spans := r.uris; len(spans) > 0; {
		field := spans[0].field
		old, done := r.Fields.Get(field), 0
		mapped := make(Value, 0, len(old)+32*len(spans))
		for ; len(spans) > 0 && spans[0].field == field; spans = spans[1:] {
			u := spans[0]
			if uri, ok := Unquote(old[u.start:u.end]); ok {
				if shown := mapping(uri, u.link); shown != uri {
					mapped, done = AppendQuote(append(mapped, old[done:u.start]...), shown), u.end
				}
			}
		}
		r.Fields = r.Fields.With(field, append(mapped, old[done:]...))
	}
	r.uris = nil
	return r
}

// Summary stands for a result in the audit log.
type Summary struct {
	Bytes  int
	Digest string
}

// Summary returns the size and the SHA-256 digest of the result as JSON.
func (r Result) Summary() Summary {
	if r.summary.Bytes > 0 {
		return r.summary
	}
	var scratch [128]byte
	hash, size := sha256.New(), 0
	write := func(b []byte) {
		size += len(b)
		hash.Write(b)
	}
	write([]byte("{"))
	for i, m := range r.Fields {
		write(appendName(scratch[:0], i, m.Name))
		write(m.Value)
	}
	write([]byte("}"))
	var sum [sha256.Size]byte
	return Summary{size, string(hex.AppendEncode(append(scratch[:0], "sha256:"...), hash.Sum(sum[:0])))}
}

// Summarized returns the result with its summary worked out once and for all.
func (r Result) Summarized() Result {
	r.summary = r.Summary()
	return r
}
