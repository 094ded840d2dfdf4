package omni

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Schema is a tool's inputSchema, ready to check arguments. It is safe for concurrent use.
type Schema struct {
	source   wire.Value
	usable   bool
	checkers sync.Pool
}

const (
	// Arguments with more values are not checked, nor are those that take more steps. Alternatives
	// within a recursive schema double the work at each level.
	maxValues, maxSteps = 10_000, 30_000
	maxFaults           = 10
)

// NewSchema reads no file and no URL that a schema refers to.
func NewSchema(source wire.Value) *Schema {
	s := &Schema{source: source}
	s.checkers.New = func() any { return newChecker(source) }
	first := newChecker(source)
	s.checkers.Put(first)
	s.usable = first.compiled != nil
	return s
}

// checker does one check at a time.
type checker struct {
	compiled *jsonschema.Schema // nil if the schema cannot be used
	steps    int
}

// negating matches the keywords under which a pattern that takes more refuses more.
var negating = regexp.MustCompile(`"(not|oneOf|if|patternProperties|maxContains)"\s*:`)

func newChecker(source wire.Value) *checker {
	k, guessed := new(checker), false
	document, err := decode(source, math.MaxInt)
	// One that names no dialect is often of an old one.
	for _, draft := range []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7, jsonschema.Draft4} {
		if err != nil || k.compiled != nil {
			break
		}
		const place = "tool:///input"
		c := jsonschema.NewCompiler()
		c.DefaultDraft(draft)
		c.UseLoader(jsonschema.SchemeURLLoader{})
		c.UseRegexpEngine(func(pattern string) (jsonschema.Regexp, error) {
			if compiled, err := regexp.Compile(pattern); err == nil {
				return compiled, nil
			}
			guessed = true // Go's engine has no lookahead, so that is left to the server
			return regexp.MustCompile(""), nil
		})
		c.AssertVocabs()
		c.RegisterVocabulary(&jsonschema.Vocabulary{URL: "tool:///steps", Schema: anything(), Compile: k.compile})
		if c.AddResource(place, document) == nil {
			k.compiled, _ = c.Compile(place)
		}
	}
	if guessed && negating.Match(source) {
		k.compiled = nil
	}
	return k
}

var anything = sync.OnceValue(func() *jsonschema.Schema {
	c := jsonschema.NewCompiler()
	_ = c.AddResource("tool:///anything", true) // which is valid
	return c.MustCompile("tool:///anything")
})

func (k *checker) compile(*jsonschema.CompilerContext, map[string]any) (jsonschema.SchemaExt, error) {
	return k, nil
}

// Validate is called for each value at each subschema. The library has no other way to be stopped than a panic.
func (k *checker) Validate(*jsonschema.ValidatorContext, any) {
	if k.steps++; k.steps > maxSteps {
		panic(ErrUnchecked)
	}
}

func (k *checker) check(value any) (err error) {
	defer func() {
		if k.steps > maxSteps {
			_, err = recover(), ErrUnchecked
		}
	}()
	k.steps = 0
	return k.compiled.Validate(value)
}

// ErrUnchecked says that a schema cannot be used, or not for arguments like these.
var ErrUnchecked = errors.New("the arguments cannot be checked")

// decode gives up on a number whose exact value would take long to work out.
func decode(text wire.Value, values int) (any, error) {
	const most = 400
	for dec := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); values > 0; values-- {
		token, err := dec.ReadToken()
		if err != nil {
			return jsonschema.UnmarshalJSON(bytes.NewReader(text))
		} else if token.Kind() != '0' {
			continue
		}
		digits, exponent, _ := strings.Cut(strings.ToLower(token.String()), "e")
		if n, _ := strconv.Atoi(exponent); len(digits) > most || n > most || n < -most {
			break
		}
	}
	return nil, ErrUnchecked
}

// Check returns what is wrong with a tool's arguments, for a model to correct them by, or else nil or [ErrUnchecked].
func (s *Schema) Check(tool string, arguments wire.Value) error {
	if !s.usable {
		return ErrUnchecked
	}
	value, err := decode(arguments, maxValues)
	if err == nil {
		k := s.checkers.Get().(*checker)
		defer s.checkers.Put(k)
		err = k.check(value)
	}
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	// The faults quote arguments, which a record may have to mask.
	return Mistake("the tool %s has not run, since its arguments do not fit its schema:\n%s\n\nThe schema is: %s\n\nCorrect them, and call it again",
		tool, strings.Join(faults(nil, invalid), "\n"), wire.Clip(string(s.source), 16<<10)).Because(wire.OutcomeError, "the arguments do not fit the tool's schema")
}

// faults appends the first few that have no further cause.
func faults(found []string, e *jsonschema.ValidationError) []string {
	if len(e.Causes) == 0 {
		return append(found, "- "+wire.Clip(e.Error(), 300))
	}
	for _, cause := range e.Causes {
		if len(found) < maxFaults {
			found = faults(found, cause)
		}
	}
	return found
}
