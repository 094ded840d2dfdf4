package redact

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"strings"
	"sync"
)

// maxDepth is how deep a copy goes. Common JSON tools stop not far beyond it.
const maxDepth = 100

// copier makes the redacted copy of one value.
type copier struct {
	rules     *Rules
	dec       jsontext.Decoder
	source    bytes.Buffer
	out       []byte
	scratch   []byte
	limit     int // of the whole copy
	textLimit int // of one string
	cut       bool
	stopped   bool // the limit is reached, or the input is broken: only close what is open
}

var copiers = sync.Pool{New: func() any { return new(copier) }}

// JSON returns a compact copy of value with its secrets masked, and whether it
// had to be cut to stay near limit bytes. The copy is always valid JSON in valid
// UTF-8, and its numbers keep their digits.
func JSON(value jsontext.Value, limit int) (jsontext.Value, bool) {
	return (*Rules)(nil).JSON(value, limit)
}

// JSON is [JSON] with these rules too.
func (r *Rules) JSON(value jsontext.Value, limit int) (jsontext.Value, bool) {
	if len(value) == 0 {
		return nil, false
	}
	c := copiers.Get().(*copier)
	c.rules, c.source = r, *bytes.NewBuffer(value)
	c.dec.Reset(&c.source, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	c.out, c.limit, c.textLimit, c.cut, c.stopped = make([]byte, 0, min(len(value), limit)+16), limit, limit, false, false
	if len(value) > limit {
		c.textLimit = limit / 8 // one long text must not push the other arguments out
	}
	c.value(false)
	out, cut := c.out, c.cut || c.stopped
	c.source, c.out = bytes.Buffer{}, nil
	c.dec.Reset(&c.source)
	copiers.Put(c)
	return out, cut
}

// value copies the next value, and returns its label if it is a string.
func (c *copier) value(secret bool) string {
	kind := c.dec.PeekKind()
	if container := kind == '{' || kind == '['; container && !secret && c.dec.StackDepth() < maxDepth {
		c.container(kind)
		return ""
	}
	raw, err := c.dec.ReadValue()
	switch {
	case err != nil:
		c.out, c.stopped = append(c.out, "null"...), true
	case secret && kind != 'n' && kind != 't' && kind != 'f', kind == '0' && c.rules != nil && c.rules.mask(string(raw)) != string(raw):
		c.out = append(c.out, `"`+Mask+`"`...)
	case kind == '"':
		return c.text(raw)
	case kind == '{' || kind == '[' || len(raw) > c.textLimit:
		c.out, c.cut = append(c.out, `"…"`...), true
	default:
		c.out = append(c.out, raw...)
	}
	return ""
}

// text copies a string, and returns a label: enough of it to tell whether it names a secret.
func (c *copier) text(quoted jsontext.Value) string {
	// No character takes more than six bytes to write, so this much is enough. An
	// escape that is cut in two ends the unquoting with an error, and what came before it.
	const longestEscape, lookahead = 6, 1024
	c.scratch, _ = jsontext.AppendUnquote(c.scratch[:0], quoted[:min(len(quoted), longestEscape*(c.textLimit+lookahead))])
	whole := string(c.scratch)
	text := c.rules.Clip(whole, c.textLimit)
	c.cut = c.cut || len(whole) > c.textLimit || text != whole && strings.HasSuffix(text, "…") // masking can lengthen it
	c.out, _ = jsontext.AppendQuote(c.out, text)
	return whole[:min(len(whole), lookahead)]
}

func (c *copier) container(open jsontext.Kind) {
	end := jsontext.Kind(']')
	if open == '{' {
		end = '}'
	}
	_, _ = c.dec.ReadToken() // the token that was peeked at
	c.out = append(c.out, byte(open))
	// As in {"name": "Authorization", "value": ...} in either order, and ["--password", ...].
	namedSecret, valueAt, valueEnd := false, 0, 0
	for n := 0; !c.stopped && c.dec.PeekKind() != end; n++ {
		if c.stopped = len(c.out) >= c.limit; c.stopped {
			break
		}
		if open == '[' {
			c.separate(n)
			label := c.value(namedSecret)
			namedSecret = strings.HasPrefix(label, "-") && !strings.ContainsAny(label, "= ") && c.rules.secretName(label)
			continue
		}
		quoted, err := c.dec.ReadValue()
		if c.stopped = err != nil; c.stopped {
			break
		}
		c.separate(n)
		name := c.text(quoted)
		c.out = append(c.out, ':')
		at, isValue := len(c.out), strings.EqualFold(name, "value")
		text := c.value(c.rules.secretName(name) || namedSecret && isValue)
		if isValue {
			valueAt, valueEnd = at, len(c.out)
		} else if !namedSecret && (strings.EqualFold(name, "name") || strings.EqualFold(name, "key")) && c.rules.secretName(text) {
			if namedSecret = true; valueEnd > 0 {
				c.out = slices.Replace(c.out, valueAt, valueEnd, []byte(`"`+Mask+`"`)...)
			}
		}
	}
	if !c.stopped {
		_, _ = c.dec.ReadToken()
	}
	c.out = append(c.out, byte(end))
}

func (c *copier) separate(index int) {
	if index > 0 {
		c.out = append(c.out, ',')
	}
}
