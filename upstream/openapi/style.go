package openapi

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// style says how a value is written in a request.
// https://spec.openapis.org/oas/v3.1.2#style-examples
type style struct {
	kind     string
	between  string // the items of a value that is not exploded
	explode  bool
	reserved bool // characters such as / and : stay as they are
	asJSON   bool
}

const (
	simple, label, matrix = "simple", "label", "matrix"
	form, deepObject      = "form", "deepObject"
)

var stylesIn = map[string][]string{
	inPath: {simple, label, matrix}, inHeader: {simple}, inCookie: {form, "cookie"},
	inQuery: {form, "spaceDelimited", "pipeDelimited", deepObject},
}

func styleOf(n node, in string, swagger bool) (s style, _ error) {
	s = style{kind: stylesIn[in][0], between: ",", reserved: n.True("allowReserved") && in == inQuery}
	if swagger {
		format := n.Text("collectionFormat")
		if s.explode = format == "multi"; format == "ssv" || format == "tsv" || format == "pipes" {
			s.between = map[string]string{"ssv": " ", "tsv": "\t", "pipes": "|"}[format]
		}
		return s, nil
	}
	switch named := n.Text("style"); {
	case named != "" && !slices.Contains(stylesIn[in], named):
		return s, fmt.Errorf("the style %.40q is not one for the %s", named, in)
	case named == "spaceDelimited":
		s.between = " "
	case named == "pipeDelimited":
		s.between = "|"
	case named != "" && in != inCookie:
		s.kind = named
	}
	s.explode = n.True("explode") || !n.Has("explode") && s.kind == form && s.between == ","
	return s, nil
}

// text returns a value as it is written alone. A number keeps its digits.
func text(v wire.Value) string {
	if plain, isString := wire.Unquote(v); isString {
		return plain
	} else if v.Kind() == 'n' {
		return ""
	}
	v = v.Clone()
	_ = v.Compact() // it is valid
	return string(v)
}

// pair is a name and a value, each as it is sent. key is the name as the API will read it.
type pair struct{ key, name, value string }

func escape(plain string) string { return strings.ReplaceAll(url.QueryEscape(plain), "+", "%20") }

func unescaped(plain string) string { return plain }

// keepReserved leaves escaped what would end a value or a query.
var keepReserved = strings.NewReplacer("%2F", "/", "%3A", ":", "%3F", "?", "%40", "@", "%21", "!", "%24", "$", "%27", "'", "%28", "(", "%29", ")", "%2A", "*", "%2C", ",", "%3D", "=")

// pairs returns a value in this style: one pair, or one for each item if it is exploded. An empty array or object has none.
func (s style) pairs(name string, v wire.Value, escape func(string) string) (all []pair, err error) {
	newPair := func(key, value string) pair { return pair{key, escape(key), value} }
	encode := func(v wire.Value) string {
		if s.reserved {
			return keepReserved.Replace(escape(text(v)))
		}
		return escape(text(v))
	}
	switch kind := v.Kind(); {
	case s.asJSON:
		v = v.Clone()
		_ = v.Compact()
		return []pair{newPair(name, escape(string(v)))}, nil
	case kind != '[' && kind != '{':
		return []pair{newPair(name, encode(v))}, nil
	case s.kind == deepObject:
		return s.deep(nil, name, v, escape, 0)
	}
	var items []string
	for _, element := range elements(v) {
		all, items = append(all, newPair(name, encode(element))), append(items, encode(element))
	}
	for _, m := range members(v) {
		if m.Value.Kind() != 'n' {
			all, items = append(all, newPair(m.Name, encode(m.Value))), append(items, escape(m.Name), encode(m.Value))
		}
	}
	if s.explode || all == nil {
		return all, nil
	}
	between := s.between
	if between != "," { // which alone can stand unescaped, and so be told from one within an item
		between = escape(between)
	}
	if slices.ContainsFunc(items, func(item string) bool { return strings.Contains(item, between) }) {
		return nil, builtin.Mistakef("an item of %q holds %q, which the API would take for the start of another", name, s.between)
	}
	return []pair{newPair(name, strings.Join(items, between))}, nil
}

// deep goes on below the first level as the APIs that have this style do.
func (s style) deep(all []pair, name string, v wire.Value, escape func(string) string, depth int) (_ []pair, err error) {
	const deepest, longest = 16, 1024
	children := members(v)
	for i, element := range elements(v) {
		children = append(children, wire.Field(strconv.Itoa(i), element))
	}
	switch kind := v.Kind(); {
	case depth > deepest || len(name) > longest:
		return nil, builtin.Mistakef("%.100q is more than %d levels deep, or has a name of more than %d bytes", name, deepest, longest)
	case kind != '{' && kind != '[' && kind != 'n':
		return append(all, pair{name, escape(name), escape(text(v))}), nil
	}
	for i := 0; i < len(children) && err == nil; i++ {
		all, err = s.deep(all, name+"["+children[i].Name+"]", children[i].Value, escape, depth+1)
	}
	return all, err
}

// expand returns a value as it stands in a path or a header.
func (s style) expand(name string, v wire.Value, escape func(string) string) (string, error) {
	pairs, err := s.pairs(name, v, escape)
	named := s.kind == matrix || s.explode && v.Kind() == '{' && !s.asJSON
	parts := make([]string, len(pairs))
	for i, p := range pairs {
		if parts[i] = p.value; s.kind == matrix && p.value == "" {
			parts[i] = p.name
		} else if named {
			parts[i] = p.name + "=" + p.value
		}
	}
	switch s.kind {
	case label:
		return "." + strings.Join(parts, "."), err
	case matrix:
		return ";" + strings.Join(parts, ";"), err
	}
	return strings.Join(parts, ","), err
}

func join(pairs []pair, between string) string {
	parts := make([]string, len(pairs))
	for i, p := range pairs {
		parts[i] = p.name + "=" + p.value
	}
	return strings.Join(parts, between)
}
