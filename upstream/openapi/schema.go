package openapi

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// maxDepth bounds a schema, a pointer and a chain of references.
const maxDepth = 100

// schemas turns those of any version of OpenAPI into JSON Schema 2020-12. It keeps only the keywords that it
// knows and finds well-formed, since clients discard a whole list for one bad schema.
type schemas struct {
	*library
	modern  bool // keywords beside a $ref count
	defs    map[target]*def
	names   map[string]bool
	reached []*def // by what has been converted since it was last taken
}

// def is a schema that others refer to.
type def struct {
	name      string
	source    wire.Value
	doc       *document
	converted wire.Value
	reached   []*def
	err       error
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

func (s *schemas) refer(from *document, ref string) (wire.Value, error) {
	t, source, err := s.resolve(from, ref)
	if err != nil {
		return nil, err
	}
	d := s.defs[t]
	if d == nil {
		if _, err := s.follow(node{s.object(t, source), t.doc}); err != nil {
			return nil, err
		}
		name := notInNames.ReplaceAllString(path.Base(cmp.Or(t.pointer, t.doc.address.Path)), "_")
		d = &def{name: name, source: source, doc: t.doc}
		if s.names[name] {
			d.name = name + "-" + digest(ref+strconv.Itoa(len(s.defs)))
		}
		s.defs[t], s.names[d.name] = d, true
	}
	s.reached = append(s.reached, d)
	return wire.Quote("#/$defs/" + d.name), nil
}

// takeDefs returns the $defs of all that was converted since its last call, nearest first. Past a
// size they are left open, and reach no others, so that the tools of a tangled API do not each carry all of it.
func (s *schemas) takeDefs(size int) (defs wire.Object, whole bool, _ error) {
	queue, seen, whole := s.reached, map[*def]bool{}, true
	defer func() { s.reached = nil }()
	for ; len(queue) > 0; queue = queue[1:] {
		d := queue[0]
		if seen[d] {
			continue
		}
		if seen[d] = true; d.converted == nil && d.err == nil {
			s.reached = nil
			d.converted, d.err = s.convert(d.doc, d.source, 0)
			d.reached = s.reached
		}
		switch {
		case d.err != nil:
			return nil, false, d.err
		case len(d.converted) > size:
			defs, whole = append(defs, wire.Field(d.name, wire.Value(`{"description":"Not described here, for its size"}`))), false
		default:
			defs, size, queue = append(defs, wire.Field(d.name, d.converted)), size-len(d.converted), append(queue, d.reached...)
		}
	}
	return defs, whole, nil
}

func (s *schemas) convert(doc *document, v wire.Value, depth int) (wire.Value, error) {
	if v.Kind() == 'f' {
		return wire.Value(`{"not":{}}`), nil
	}
	o, err := s.convertObject(node{members(v), doc}, depth)
	return o.Value(), err
}

func (s *schemas) convertObject(n node, depth int) (out wire.Object, err error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("a schema is more than %d levels deep", maxDepth)
	}
	nullable := n.True("nullable") || n.True("x-nullable")
	if n.Has("$ref") && !s.modern {
		n.Object = wire.Object{wire.Field("$ref", n.Get("$ref")), wire.Field("description", n.Get("description"))}
	}
	for _, m := range n.Object {
		if m, err = s.keyword(n, m, depth+1); err != nil {
			return nil, err
		} else if m.Value != nil && out.Get(m.Name) == nil {
			out = append(out, m)
		}
	}
	if nullable {
		return orNull(out), nil
	}
	return out, nil
}

func orNull(schema wire.Object) wire.Object {
	if slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf", "const"}, schema.Has) {
		return wire.Object{wire.Field("anyOf", wire.Array([]wire.Value{schema.Value(), wire.Value(`{"type":"null"}`)}))}
	}
	if types := typesOf(schema); types != nil && !slices.Contains(types, "null") {
		schema = schema.With("type", wire.Strings(append(types, "null")))
	}
	if values := elements(schema.Get("enum")); values != nil && !slices.ContainsFunc(values, func(v wire.Value) bool { return v.Kind() == 'n' }) {
		schema = schema.With("enum", wire.Array(append(values, wire.Value("null"))))
	}
	return schema
}

var knownTypes = []string{"string", "integer", "number", "boolean", "array", "object", "null"}

func typesOf(schema wire.Object) (types []string) {
	for _, name := range append(texts(schema.Get("type")), schema.Text("type")) {
		if slices.Contains(knownTypes, name) && !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	return types
}

// keyword returns one as it is to be, or with no value if it is to be left out.
func (s *schemas) keyword(n node, m wire.Member, depth int) (_ wire.Member, err error) {
	switch kind := m.Value.Kind(); m.Name {
	case "$ref":
		m.Value, err = s.refer(n.doc, n.Text("$ref"))
	case "allOf", "anyOf", "oneOf", "prefixItems":
		if m.Name == "oneOf" && n.Has("discriminator") && !n.Has("anyOf") { // whose choices may differ in nothing that is checked
			m.Name = "anyOf"
		}
		m.Value, err = s.convertList(n.doc, m.Value, depth)
	case "items":
		if kind == '[' {
			return s.keyword(n, wire.Field("prefixItems", m.Value), depth)
		}
		fallthrough
	case "not", "if", "then", "else", "contains", "propertyNames", "additionalProperties", "unevaluatedProperties", "unevaluatedItems":
		if kind == '{' {
			m.Value, err = s.convert(n.doc, m.Value, depth)
		} else if kind != 't' && kind != 'f' {
			m.Value = nil
		}
		if m.Name == "additionalProperties" && slices.ContainsFunc(members(n.Get("patternProperties")), isUnportable) {
			m.Value = nil
		}
	case "properties", "patternProperties", "dependentSchemas":
		m.Value, err = s.convertMap(n.doc, m, depth)
	case "required":
		m.Value = nil
		if names := s.required(n); names != nil {
			m.Value = wire.Strings(names)
		}
	default:
		m = plainKeyword(n.Object, m)
	}
	return m, err
}

func (s *schemas) convertList(doc *document, list wire.Value, depth int) (_ wire.Value, err error) {
	values := elements(list)
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = s.convert(doc, values[i], depth)
	}
	if len(values) == 0 {
		return nil, nil
	}
	return wire.Array(values), err
}

func (s *schemas) convertMap(doc *document, m wire.Member, depth int) (wire.Value, error) {
	out, seen := wire.Object{}, map[string]bool{}
	for _, entry := range members(m.Value) {
		if seen[entry.Name] || m.Name == "patternProperties" && isUnportable(entry) || m.Name == "properties" && s.isReadOnly(doc, entry.Value) {
			continue
		}
		converted, err := s.convert(doc, entry.Value, depth)
		if err != nil {
			return nil, err
		}
		out, seen[entry.Name] = append(out, wire.Field(entry.Name, converted)), true
	}
	return out.Value(), nil
}

// isReadOnly reports whether a property is only ever in responses.
func (s *schemas) isReadOnly(doc *document, property wire.Value) bool {
	n, _ := s.follow(node{members(property), doc}) // its fault comes out when it is converted
	return n.True("readOnly")
}

func (s *schemas) required(n node) (names []string) {
	wanted := map[string]bool{}
	for _, name := range texts(n.Get("required")) {
		wanted[name] = true
	}
	for _, property := range n.child("properties").Object {
		if wanted[property.Name] && s.isReadOnly(n.doc, property.Value) {
			delete(wanted, property.Name)
		}
	}
	for _, name := range texts(n.Get("required")) {
		if wanted[name] {
			names, wanted[name] = append(names, name), false
		}
	}
	return names
}

// unportable matches what only some engines of regular expressions take, in some modes.
var unportable = regexp.MustCompile(`\(\?[^:]|\[\[:|\[\^?\]|\\[^dDwWsSbBnrtfv^$\\.*+?()[\]{}|/]|\\[dwsDWS]-[^\]]`)

func portable(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil && !unportable.MatchString(pattern)
}

func isUnportable(m wire.Member) bool { return !portable(m.Name) }

// longestExample leaves out whole sample bodies, which would crowd a model's context.
const longestExample = 200

// plainKeyword is keyword for one that holds no schema.
func plainKeyword(schema wire.Object, m wire.Member) wire.Member {
	kind, keep := m.Value.Kind(), false
	number, err := strconv.ParseFloat(string(m.Value[:min(len(m.Value), 400)]), 64)
	isNumber := kind == '0' && err == nil
	switch m.Name {
	case "type":
		if types := typesOf(schema); len(types) == 1 {
			return wire.Text("type", types[0])
		} else if types != nil {
			return wire.Field("type", wire.Strings(types))
		}
	case "title", "description", "format", "contentMediaType", "contentEncoding":
		keep = kind == '"'
	case "pattern":
		keep = kind == '"' && portable(schema.Text("pattern"))
	case "default", "const":
		keep = m.Value.IsValid()
	case "enum":
		keep = len(elements(m.Value)) > 0 && m.Value.IsValid()
	case "example":
		return plainKeyword(schema, wire.Field("examples", wire.Array([]wire.Value{m.Value})))
	case "examples":
		keep = kind == '[' && len(m.Value) <= longestExample && m.Value.IsValid()
	case "uniqueItems", "deprecated":
		keep = kind == 't'
	case "minimum", "maximum":
		if exclusive := "exclusiveM" + m.Name[1:]; schema.True(exclusive) {
			m.Name = exclusive
		}
		keep = isNumber
	case "exclusiveMinimum", "exclusiveMaximum":
		keep = isNumber
	case "multipleOf":
		keep = isNumber && number > 0
	case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains":
		keep = isNumber && !strings.ContainsAny(string(m.Value), "-.eE")
	}
	if !keep {
		m.Value = nil
	}
	return m
}

// outline is what a schema says of a value's form, through its references and its alternatives.
type outline struct {
	types      []string
	properties []property
	required   []string
	items      node
	binary     bool
	// open says that its properties are not all there is to know: it has alternatives, or takes others.
	open bool
}

type property struct {
	name   string
	schema node
}

func (s *schemas) outline(n node) (o outline) {
	readOnly := map[string]bool{}
	// The bound is on the work, since references can make a small schema large.
	for queue, steps := []node{n}, 0; len(queue) > 0; queue, steps = queue[1:], steps+1 {
		n, _ := s.follow(queue[0]) // its fault comes out when it is converted
		if steps > maxDepth {
			return outline{open: true}
		}
		o.types, o.required = append(o.types, typesOf(n.Object)...), append(o.required, s.required(n)...)
		o.binary = o.binary || n.Text("type") == "file" || n.Text("format") == "binary" || n.Has("contentMediaType") && !n.Has("contentEncoding")
		if n.Has("items") {
			o.types, o.items = append(o.types, "array"), n.child("items")
		}
		if extra := n.Get("additionalProperties"); extra != nil && extra.Kind() != 'f' || n.Has("patternProperties") {
			o.types, o.open = append(o.types, "object"), true
		}
		for _, m := range n.child("properties").Object {
			if o.types = append(o.types, "object"); s.isReadOnly(n.doc, m.Value) {
				readOnly[m.Name] = true
			} else {
				o.properties = append(o.properties, property{m.Name, node{members(m.Value), n.doc}})
			}
		}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			for _, part := range elements(n.Get(keyword)) {
				queue, o.open = append(queue, node{members(part), n.doc}), o.open || keyword != "allOf"
			}
		}
	}
	o.required = slices.DeleteFunc(o.required, func(name string) bool { return readOnly[name] })
	o.types = slices.Compact(slices.Sorted(slices.Values(o.types)))
	return o
}
