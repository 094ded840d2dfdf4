package omni

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Schema is a tool's inputSchema, ready to check arguments.
type Schema struct {
	source   wire.Value
	compiled *jsonschema.Schema // nil if it cannot be used
}

// NewSchema reads no file and no URL that a schema refers to.
func NewSchema(source wire.Value) *Schema {
	s := &Schema{source: source}
	document, err := decode(source)
	// One that names no dialect is often of an old one.
	for _, draft := range []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7, jsonschema.Draft4} {
		const place = "tool:///input"
		c := jsonschema.NewCompiler()
		c.DefaultDraft(draft)
		c.UseLoader(jsonschema.SchemeURLLoader{})
		c.UseRegexpEngine(compilePattern)
		if err == nil && s.compiled == nil && c.AddResource(place, document) == nil {
			s.compiled, _ = c.Compile(place)
		}
	}
	return s
}

// compilePattern leaves to the server what Go's engine cannot read, such as a lookahead.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if compiled, err := regexp.Compile(pattern); err == nil {
		return compiled, nil
	}
	return regexp.MustCompile(""), nil
}

var errHugeNumber = errors.New("a number is too long or too large to be checked")

// decode refuses a number whose exact value would take long to work out.
func decode(text wire.Value) (any, error) {
	const most = 400
	for dec := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); ; {
		token, err := dec.ReadToken()
		if err != nil {
			return jsonschema.UnmarshalJSON(bytes.NewReader(text))
		} else if token.Kind() != '0' {
			continue
		}
		digits, exponent, _ := strings.Cut(strings.ToLower(token.String()), "e")
		if n, _ := strconv.Atoi(exponent); len(digits) > most || n > most || n < -most {
			return nil, errHugeNumber
		}
	}
}

// Usable reports whether Check checks anything.
func (s *Schema) Usable() bool { return s.compiled != nil }

// Check returns what is wrong with a tool's arguments, for a model to correct them by, or nil.
func (s *Schema) Check(tool string, arguments wire.Value) *wire.Error {
	if s.compiled == nil {
		return nil
	}
	value, err := decode(arguments)
	if err == nil {
		err = s.compiled.Validate(value)
	}
	if err == nil {
		return nil
	}
	faults := err.Error()
	if _, list, found := strings.Cut(faults, "\n"); found {
		faults = list
	}
	// The faults quote arguments, which a record may have to mask.
	return Mistake("the tool %s has not run, since its arguments do not fit its schema:\n%s\n\nThe schema is: %s\n\nCorrect them, and call it again",
		tool, clip(faults, 2000), clip(string(s.source), 16<<10)).Because(wire.OutcomeError, "the arguments do not fit the tool's schema")
}
