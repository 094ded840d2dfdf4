package builtin

import (
	"context"
	"encoding/base64"
	"encoding/json/v2"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Effect is what a tool can do, as its annotations say it.
type Effect struct {
	ReadOnly    bool `json:"readOnlyHint"`
	Destructive bool `json:"destructiveHint"`
	Idempotent  bool `json:"idempotentHint"`
	OpenWorld   bool `json:"openWorldHint"`
}

// The usual effects.
var (
	Reads    = Effect{ReadOnly: true, Idempotent: true}
	Replaces = Effect{Destructive: true, Idempotent: true}
	Changes  = Effect{Destructive: true}
)

// Outside returns the effect for a tool that deals with the world at large.
func (e Effect) Outside() Effect {
	e.OpenWorld = true
	return e
}

// Call is one call of a tool.
type Call struct {
	*wire.Request
	Path Path
}

// Tool is one of a built-in's.
type Tool struct {
	Name        string     `json:"name"`
	Title       string     `json:"title,omitzero"`
	Description string     `json:"description,omitzero"`
	Schema      wire.Value `json:"inputSchema"`
	Effect      Effect     `json:"annotations"`

	// Run gets arguments that are an object with no name twice.
	Run func(ctx context.Context, call Call, arguments wire.Value) (wire.Result, error) `json:"-"`
}

var anyValue = &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[wire.Value](): {}}}

// NewTool returns a tool whose arguments, and their schema, are the fields of A. One with omitzero can be left out.
func NewTool[A any](name, description string, effect Effect, run func(context.Context, Call, A) (wire.Result, error)) Tool {
	schema, err := jsonschema.For[A](anyValue)
	if err != nil {
		panic(err) // which no config can bring about
	}
	for _, property := range schema.Properties {
		if len(property.Types) == 2 { // some model APIs refuse a list of types, and null adds nothing
			property.Type, property.Types = property.Types[1], nil
		}
	}
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{}
	}
	text, _ := schema.MarshalJSON()
	return Tool{Name: name, Description: description, Schema: text, Effect: effect, Run: func(ctx context.Context, call Call, arguments wire.Value) (wire.Result, error) {
		var args A
		if _, err := Arguments(arguments, schema.PropertyOrder, schema.Required); err != nil {
			return wire.Result{}, err
		} else if err, bad := errors.AsType[*json.SemanticError](json.Unmarshal(arguments, &args)); bad {
			name, _, _ := strings.Cut(strings.TrimPrefix(string(err.JSONPointer), "/"), "/")
			want, _ := schema.Properties[name].MarshalJSON()
			return wire.Result{}, Mistakef("the argument %q does not fit its schema: %s", name, want)
		}
		return run(ctx, call, args)
	}}
}

// Arguments returns those of a call, if each is known and none is missing.
func Arguments(arguments wire.Value, known, required []string) (wire.Object, error) {
	given, err := wire.ParseObject(arguments)
	if err != nil {
		return nil, err
	}
	for _, m := range given {
		if !slices.Contains(known, m.Name) {
			return nil, Mistakef("there is no argument %.100q: the tool takes %s", m.Name, wire.Strings(known))
		}
	}
	for _, name := range required {
		if !given.Has(name) {
			return nil, Mistakef("the argument %q is missing", name)
		}
	}
	return given, nil
}

// Tools is a [Server] that has only tools, and always the same.
type Tools struct {
	byName map[string]Tool
	offer  Offer
}

// NewTools returns one.
func NewTools(tools ...Tool) *Tools {
	t := &Tools{byName: make(map[string]Tool, len(tools))}
	for _, tool := range tools {
		definition, _ := json.Marshal(tool) // its texts have come from JSON or YAML, so they are valid
		tool.Schema = nil
		t.byName[tool.Name], t.offer.Items[wire.Tool] = tool, append(t.offer.Items[wire.Tool], definition)
	}
	return t
}

// Offer returns a new one that has the tools.
func (t *Tools) Offer() *Offer { return new(t.offer) }

// List implements [Server].
func (t *Tools) List(context.Context) (*Offer, error) { return &t.offer, nil }

// Close implements [Server].
func (t *Tools) Close() {}

// Handle implements [wire.Handler].
func (t *Tools) Handle(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	tool, found := t.byName[req.Params.Text("name")]
	switch {
	case req.Method == wire.ReadResource:
		return wire.Result{}, NotFound(req.Params.Text("uri"))
	case req.Method != wire.CallTool || !found:
		return wire.Result{}, wire.Errorf(wire.CodeInvalidParams, "the server no longer has %.100q", req.Params.Text("name"))
	}
	arguments, err := ArgumentsOf(req)
	if err != nil {
		return wire.Result{}, err
	}
	path, _ := peer.(Path)
	return tool.Run(ctx, Call{req, path}, arguments)
}

// ArgumentsOf returns those of a request. It refuses what a rule could have read otherwise than the tool would.
func ArgumentsOf(req *wire.Request) (wire.Value, error) {
	if !req.Params.Has("arguments") {
		return wire.Value("{}"), nil
	} else if arguments := req.Params.Get("arguments"); arguments.IsValid() {
		return arguments, nil
	}
	return nil, Mistake("the arguments have a name twice, or text that is not valid Unicode")
}

// Bytes returns a file's content from the two arguments of which one has it.
func Bytes(text, encoded *string) ([]byte, error) {
	if text != nil && encoded == nil {
		return []byte(*text), nil
	} else if text == nil && encoded != nil {
		if content, err := base64.StdEncoding.DecodeString(*encoded); err == nil {
			return content, nil
		}
	}
	return nil, Mistake(`a file's content must be in "text", or else be valid "base64"`)
}
