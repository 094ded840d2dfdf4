package wire

import (
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"
)

// Value is one JSON value, as it was written.
type Value = jsontext.Value

// Member is one member of a JSON object.
type Member struct {
	Name  string
	Value Value
}

// Field returns a member.
func Field(name string, value Value) Member { return Member{name, value} }

// Text returns a member whose value is a string.
func Text(name, text string) Member { return Member{name, Quote(text)} }

// Object is a JSON object whose members keep their order and their bytes. Its
// methods never change it, so one Object can serve many requests.
type Object []Member

// Get returns the named member's value, or nil.
func (o Object) Get(name string) Value {
	for i := range o {
		if o[i].Name == name {
			return o[i].Value
		}
	}
	return nil
}

// Has reports whether the named member is present and not null.
func (o Object) Has(name string) bool {
	v := o.Get(name)
	return v != nil && v[0] != 'n'
}

// Text returns the named member if it is a string of valid Unicode, or else "".
func (o Object) Text(name string) string {
	text, _ := Unquote(o.Get(name))
	return text
}

// True reports whether the named member is the literal true.
func (o Object) True(name string) bool { return string(o.Get(name)) == "true" }

// Child returns the named member if it is an object, or else nil.
func (o Object) Child(name string) Object {
	child, _ := ParseObject(o.Get(name))
	return child
}

// With returns the object with the named member replaced, or added at its end.
func (o Object) With(name string, value Value) Object {
	out := make(Object, 0, len(o)+1)
	found := false
	for _, m := range o {
		if m.Name == name {
			if found {
				continue
			}
			m.Value, found = value, true
		}
		out = append(out, m)
	}
	if !found {
		out = append(out, Member{name, value})
	}
	return out
}

// Without returns the object with the named members left out.
func (o Object) Without(names ...string) Object {
	named := func(m Member) bool { return slices.Contains(names, m.Name) }
	if !slices.ContainsFunc(o, named) {
		return o
	}
	rest := Object{} // which costs nothing if all are left out
	for i, m := range o {
		if !named(m) {
			rest = append(slices.Grow(rest, len(o)-i), m)
		}
	}
	return rest
}

// Edit returns the object with a member that is an object changed by edit. An
// absent member counts as an empty one, and one that is left empty is removed.
func (o Object) Edit(name string, edit func(Object) Object) Object {
	if child := edit(o.Child(name)); len(child) > 0 {
		return o.With(name, child.Value())
	}
	return o.Without(name)
}

// Clone returns a copy that does not keep the message that the object came in alive.
func (o Object) Clone() Object {
	out := slices.Clone(o)
	for i := range out {
		out[i].Value = slices.Clone(out[i].Value)
	}
	return out
}

// Value returns the object as JSON.
func (o Object) Value() Value { return o.AppendTo(make([]byte, 0, o.Size())) }

// AppendTo appends the object as JSON.
func (o Object) AppendTo(b []byte) []byte {
	b = append(b, '{')
	for i, m := range o {
		b = append(appendName(b, i, m.Name), m.Value...)
	}
	return append(b, '}')
}

func appendName(b []byte, index int, name string) []byte {
	if index > 0 {
		b = append(b, ',')
	}
	return append(AppendQuote(b, name), ':')
}

// Size is the length of the object as JSON, unless a name needs escapes.
func (o Object) Size() int {
	n := len("{}")
	for _, m := range o {
		n += len(m.Name) + len(`"":,`) + len(m.Value)
	}
	return n
}

// Quote returns text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func Quote(text string) Value { return AppendQuote(make([]byte, 0, len(text)+2), text) }

// AppendQuote appends what Quote returns.
func AppendQuote(b []byte, text string) []byte {
	b, _ = jsontext.AppendQuote(b, text) // fails only to report the replacement
	return b
}

// Unquote returns the text of v, and whether v is a string of valid Unicode.
func Unquote(v Value) (string, bool) {
	if len(v) == 0 || v[0] != '"' {
		return "", false
	}
	var scratch [128]byte
	text, err := jsontext.AppendUnquote(scratch[:0], v)
	if err != nil {
		return "", false
	}
	return string(text), true
}

// Int returns n as a JSON number.
func Int(n int64) Value { return strconv.AppendInt(nil, n, 10) }

// Array returns the values as a JSON array.
func Array(values []Value) Value {
	size := len("[]")
	for _, v := range values {
		size += len(v) + 1
	}
	b := append(make([]byte, 0, size), '[')
	for i, v := range values {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, v...)
	}
	return append(b, ']')
}

// Strings returns the texts as a JSON array.
func Strings(texts []string) Value {
	size := len("[]")
	for _, text := range texts {
		size += len(text) + len(`"",`)
	}
	return AppendStrings(make([]byte, 0, size), texts)
}

// AppendStrings appends what Strings returns.
func AppendStrings(b []byte, texts []string) []byte {
	b = append(b, '[')
	for i, text := range texts {
		if i > 0 {
			b = append(b, ',')
		}
		b = AppendQuote(b, text)
	}
	return append(b, ']')
}

// IsLargeInteger reports whether a text is an integer that JavaScript would round.
func IsLargeInteger[T ~string | ~[]byte](digits T) bool {
	const largest = 1<<53 - 1
	if len(digits) < 16 || digits[0] == '0' || digits[0] == '+' || strings.Trim(string(digits[1:]), "0123456789") != "" {
		return false
	}
	n, _ := strconv.ParseInt(string(digits), 10, 64) // which gives the nearest for one out of range
	return n > largest || n < -largest
}
