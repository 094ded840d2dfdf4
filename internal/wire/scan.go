package wire

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
)

// MaxMembers bounds the objects that the gateway takes apart, such as params and
// _meta. Arguments, schemas and content are not among them.
const MaxMembers = 1024

var errNotObject = errors.New("expected a JSON object")

// Programs in JavaScript cut strings between the halves of a surrogate pair, and
// those strings are data like any other. Names are checked where they are read.
var (
	strict  = jsontext.AllowInvalidUTF8(true)
	lenient = jsontext.AllowDuplicateNames(true)
)

// scanner reads one JSON text in a single pass. What it returns aliases the text.
type scanner struct {
	dec      jsontext.Decoder
	source   bytes.Buffer
	text     []byte
	maxDepth int // zero leaves only the decoder's own limit
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// scan runs read over text, which must hold exactly one value.
func scan(text []byte, maxDepth int, duplicates bool, read func(*scanner) error) error {
	s := scanners.Get().(*scanner)
	s.source, s.text, s.maxDepth = *bytes.NewBuffer(text), text, maxDepth
	if duplicates {
		s.dec.Reset(&s.source, strict, lenient)
	} else {
		s.dec.Reset(&s.source, strict)
	}
	err := read(s)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && len(bytes.TrimLeft(text[s.offset():], " \t\r\n")) > 0 {
		err = errTrailingData
	}
	s.source, s.text = bytes.Buffer{}, nil
	s.dec.Reset(&s.source)
	scanners.Put(s)
	return err
}

var errTrailingData = errors.New("more data follows the JSON value")

func (s *scanner) offset() int { return int(s.dec.InputOffset()) }

// span runs read over the next value and returns that value's bytes.
func (s *scanner) span(read func() error) (Value, error) {
	start := s.offset()
	if err := read(); err != nil {
		return nil, err
	}
	end := s.offset()
	for c := s.text[start]; c <= ' ' || c == ':' || c == ','; c = s.text[start] { // what came before the value
		start++
	}
	return s.text[start:end:end], nil
}

// value reads the next value whole.
func (s *scanner) value() (Value, error) { return s.span(s.skip) }

func (s *scanner) skip() error {
	if kind := s.dec.PeekKind(); s.maxDepth == 0 || kind != '{' && kind != '[' {
		_, err := s.dec.ReadValue()
		return err
	}
	for outside := s.dec.StackDepth(); ; {
		if _, err := s.dec.ReadToken(); err != nil {
			return err
		}
		switch depth := s.dec.StackDepth(); {
		case depth == outside:
			return nil
		case depth > s.maxDepth:
			return Limited("the message nests deeper than %d levels (limits.messageDepth)", s.maxDepth)
		}
	}
}

// members calls each for every member of the next value, which must be an
// object. each must read the member's value.
func (s *scanner) members(each func(name string) error) error {
	if s.dec.PeekKind() != '{' {
		if err := s.skip(); err != nil {
			return err
		}
		return errNotObject
	}
	return s.elements('}', func(index int) error {
		if index == MaxMembers {
			return Limited("an object of the protocol has more than %d members", MaxMembers)
		}
		quoted, err := s.dec.ReadValue()
		if err != nil {
			return err
		}
		return each(memberName(quoted))
	})
}

// elements calls each until the container that opens next is closed by end.
func (s *scanner) elements(end jsontext.Kind, each func(index int) error) error {
	if _, err := s.dec.ReadToken(); err != nil {
		return err
	}
	for i := 0; s.dec.PeekKind() != end; i++ {
		if err := each(i); err != nil {
			return err
		}
	}
	_, err := s.dec.ReadToken()
	return err
}

func (s *scanner) object() (Object, error) {
	o := make(Object, 0, 4)
	err := s.members(func(name string) error {
		v, err := s.value()
		o = append(o, Member{name, v})
		return err
	})
	return o, err
}

// commonNames spares an allocation for the names in nearly every message.
var commonNames = func() map[string]string {
	names := map[string]string{}
	for _, name := range []string{
		"jsonrpc", "id", "method", "params", "result", "error", "name", "arguments", "_meta", "uri", "version",
		"content", "type", "text", "isError", "structuredContent", "resultType", "progress", "total",
		MetaProgressToken, MetaVersion, MetaClientInfo, MetaCapabilities, MetaServerInfo,
	} {
		names[`"`+name+`"`] = name
	}
	return names
}()

func memberName(quoted Value) string {
	if name, ok := commonNames[string(quoted)]; ok {
		return name
	}
	name, _ := jsontext.AppendUnquote(nil, quoted) // invalid UTF-8 becomes U+FFFD
	return string(name)
}

// ParseObject splits a JSON object into its members. An absent value gives nil.
func ParseObject(v Value) (o Object, err error) {
	if len(v) == 0 {
		return nil, nil
	} else if string(v) == "{}" {
		return Object{}, nil
	}
	err = scan(v, 0, true, func(s *scanner) error {
		o, err = s.object()
		return err
	})
	if err != nil {
		return nil, err
	}
	return o, nil
}

// ParseArray splits a JSON array into its elements. An absent or null value gives nil.
func ParseArray(v Value) ([]Value, error) { return ParseArrayUpTo(v, math.MaxInt) }

// ParseObjects is [ParseArray] and then [ParseObject] of each, in one pass. What is not an object gives nil.
func ParseObjects(v Value) (objects []Object, _ error) {
	if v == nil {
		return nil, nil
	}
	err := scan(v, 0, true, func(s *scanner) error {
		if s.dec.PeekKind() != '[' {
			return s.skip()
		}
		return s.elements(']', func(int) (err error) {
			var o Object
			if s.dec.PeekKind() == '{' {
				o, err = s.object()
			} else {
				err = s.skip()
			}
			objects = append(objects, o)
			return err
		})
	})
	return objects, err
}

// ParseArrayUpTo is like ParseArray, and refuses an array with more than limit elements.
func ParseArrayUpTo(v Value, limit int) (values []Value, err error) {
	switch v.Kind() {
	case 0, 'n':
		return nil, nil
	case '[':
	default:
		return nil, fmt.Errorf("expected a JSON array, not %.20s", v)
	}
	err = scan(v, 0, true, func(s *scanner) error {
		return s.elements(']', func(index int) error {
			if index == limit {
				return Limited("a list has more than %d entries", limit)
			}
			element, err := s.value()
			values = append(values, element)
			return err
		})
	})
	return values, err
}

// Lookup returns the value that a path of member names leads to, or nil. Unlike
// ParseObject it reads objects of any size.
func Lookup(v Value, path []string) Value {
	for _, name := range path {
		var found Value
		if v.Kind() != '{' {
			return nil
		}
		_ = scan(v, 0, true, func(s *scanner) error { // on an error nothing is found
			return s.elements('}', func(int) error {
				quoted, err := s.dec.ReadValue()
				if err != nil {
					return err
				}
				wanted := memberName(quoted) == name
				if found, err = s.value(); wanted && err == nil {
					return io.EOF // the rest need not be read
				}
				found = nil
				return err
			})
		})
		v = found
	}
	return v
}
