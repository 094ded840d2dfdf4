package catalog

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// mirroredArgument is a property with x-mcp-header.
type mirroredArgument struct {
	header string
	path   []string
}

// checkSchemas finds the faults in a tool's schemas for which clients and model APIs
// refuse a whole list. It is lenient about all else, whatever the dialect.
func checkSchemas(tool wire.Object) ([]mirroredArgument, error) {
	if tool.Child("inputSchema").Text("type") != "object" {
		return nil, errors.New(`it needs an inputSchema with "type": "object"`)
	}
	input := schemaCheck{headers: true}
	if err := input.walk(tool.Get("inputSchema"), []string{"inputSchema"}, true); err != nil {
		return nil, err
	}
	return input.mirrored, new(schemaCheck).walk(tool.Get("outputSchema"), []string{"outputSchema"}, false)
}

type schemaCheck struct {
	headers  bool // whether x-mcp-header has a meaning
	mirrored []mirroredArgument
}

// maxSchemaDepth is how many keywords deep a schema is checked.
const maxSchemaDepth = 64

var (
	schemaTypes = []string{"object", "array", "string", "integer", "number", "boolean", "null"}
	// The keywords that hold a map of schemas, and those that hold one or a list.
	schemaMaps  = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
	schemaLists = []string{
		"items", "prefixItems", "contains", "additionalProperties", "unevaluatedProperties", "propertyNames",
		"allOf", "anyOf", "oneOf", "not", "if", "then", "else",
	}
)

// walk checks the schema at path. direct says that only "properties" lead to it.
func (c *schemaCheck) walk(v wire.Value, path []string, direct bool) error {
	if kind := v.Kind(); kind != '{' && kind != 't' && kind != 'f' && kind != 0 {
		return fmt.Errorf("%s is %.20s, which is not a schema", strings.Join(path, "."), v)
	}
	if len(path) > maxSchemaDepth {
		return nil
	}
	schema, _ := wire.ParseObject(v)
	for _, m := range schema {
		if err := c.keyword(schema, m, append(path, m.Name), direct); err != nil {
			return err
		}
	}
	return nil
}

func (c *schemaCheck) keyword(schema wire.Object, m wire.Member, path []string, direct bool) (err error) {
	values := []wire.Value{m.Value}
	if m.Value.Kind() == '[' {
		values, _ = wire.ParseArray(m.Value)
	}
	all := func(valid func(text string) bool) bool {
		return !slices.ContainsFunc(values, func(v wire.Value) bool {
			text, ok := wire.Unquote(v)
			return !ok || !valid(text)
		})
	}
	valid := true
	switch {
	case m.Name == "type":
		valid = all(func(name string) bool { return slices.Contains(schemaTypes, name) })
	case m.Name == "required":
		valid = m.Value.Kind() == '[' && all(func(string) bool { return true })
	case m.Name == "enum":
		valid = m.Value.Kind() == '['
	case m.Name == "x-mcp-header" && c.headers:
		err = c.header(schema, path, direct)
	case slices.Contains(schemaMaps, m.Name):
		valid = m.Value.Kind() == '{'
		children, _ := wire.ParseObject(m.Value)
		for i := 0; i < len(children) && err == nil; i++ {
			err = c.walk(children[i].Value, append(path, children[i].Name), direct && m.Name == "properties")
		}
	case slices.Contains(schemaLists, m.Name):
		for i := 0; i < len(values) && err == nil; i++ {
			err = c.walk(values[i], path, false)
		}
	}
	if !valid {
		return fmt.Errorf("%s cannot be %.40s", strings.Join(path, "."), m.Value)
	}
	return err
}

// header takes an x-mcp-header annotation.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#schema-extension
func (c *schemaCheck) header(schema wire.Object, path []string, direct bool) error {
	name := schema.Text("x-mcp-header")
	m := mirroredArgument{header: http.CanonicalHeaderKey(wire.HeaderParamPrefix + name)}
	for i := 2; i < len(path)-1; i += 2 { // inputSchema, properties, NAME, ..., x-mcp-header
		m.path = append(m.path, path[i])
	}
	kind := string(schema.Get("type"))
	has := func(name string) bool { return strings.Contains(kind, name) }
	var why string
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		why = "is not the name of a header"
	case !direct || m.path == nil:
		why = `must be on a property that only "properties" lead to`
	case slices.ContainsFunc([]string{"object", "array", "number"}, has) || !slices.ContainsFunc([]string{"string", "integer", "boolean"}, has):
		why = "must be on a string, an integer or a boolean"
	case slices.ContainsFunc(c.mirrored, func(other mirroredArgument) bool { return other.header == m.header }):
		why = "names a header that another property has"
	default:
		c.mirrored = append(c.mirrored, m)
		return nil
	}
	return fmt.Errorf("%s %s", strings.Join(path, "."), why)
}

// legacyTool returns a tool without the two things that only the modern generation
// allows, and for which legacy clients discard the list: an output that is not an
// object, and true or false as the schema of a top-level property.
func legacyTool(tool wire.Object) (_ wire.Object, changed bool) {
	if tool.Has("outputSchema") && tool.Child("outputSchema").Text("type") != "object" {
		tool, changed = tool.Without("outputSchema"), true
	}
	equivalents := map[string]string{"true": `{}`, "false": `{"not":{}}`}
	for _, key := range []string{"inputSchema", "outputSchema"} {
		schema := tool.Child(key)
		properties, found := schema.Child("properties"), false
		for i, p := range properties {
			if object, ok := equivalents[string(p.Value)]; ok {
				properties[i].Value, found = wire.Value(object), true
			}
		}
		if found {
			tool, changed = tool.With(key, schema.With("properties", properties.Value()).Value()), true
		}
	}
	return tool, changed
}
