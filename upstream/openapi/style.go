package openapi

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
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

// pair is a name and a value, each as it is sent. key is the name as the API will read it.
type pair struct{ key, name, value string }

// room is how many more bytes a request can have. A name is repeated for each item of a list, so small arguments can stand for a huge one.
type room int

// roomForURL is for the path, the query and the headers together.
const roomForURL = 1 << 20

func (r *room) take(size int) error {
	const overhead = 32
	if *r -= room(size + overhead); *r < 0 {
		return builtin.Mistake("the arguments would make a URL, headers or a form that is too large")
	}
	return nil
}

func escape(plain string) string { return strings.ReplaceAll(url.QueryEscape(plain), "+", "%20") }

func unescaped(plain string) string { return plain }

// reserved matches what allowReserved lets pass: what is escaped already, and what cannot end a value or a query.
var reserved = regexp.MustCompile(`%25[0-9A-Fa-f]{2}|%(2F|3A|3F|40|21|24|27|28|29|2A|2C|3D)`)

// writing is a value that is being written in a style.
type writing struct {
	style
	escape func(string) string
	room   *room
	pairs  []pair
}

func (w *writing) add(key string, v wire.Value) error {
	value := builtin.Plain(v)
	if w.asJSON && v.Kind() == '"' {
		value = string(v)
	}
	if err := w.room.take(len(key) + len(value)); err != nil {
		return err
	} else if value = w.escape(value); w.reserved {
		value = reserved.ReplaceAllStringFunc(value, func(escaped string) string {
			plain, _ := url.PathUnescape(escaped)
			return plain
		})
	}
	w.pairs = append(w.pairs, pair{key, w.escape(key), value})
	return nil
}

// addAll adds a pair for each item or property. Below the first level a deepObject goes on as the APIs that have it do.
func (w *writing) addAll(name string, v wire.Value, depth int) (err error) {
	const deepest = 16
	if kind := v.Kind(); w.asJSON || kind != '[' && kind != '{' || depth > 0 && w.kind != deepObject {
		return w.add(name, v)
	} else if depth > deepest {
		return builtin.Mistakef("%.100q is more than %d levels deep", name, deepest)
	} else if len(v) > int(*w.room) {
		return w.room.take(len(v))
	}
	for i, element := range elements(v) {
		key := name
		if w.kind == deepObject {
			key += "[" + strconv.Itoa(i) + "]"
		}
		if err := cmp.Or(w.room.take(len(key)), w.addAll(key, element, depth+1)); err != nil {
			return err
		}
	}
	for _, m := range members(v) {
		switch {
		case err != nil || m.Value.Kind() == 'n':
		case w.kind != deepObject:
			err = w.addAll(m.Name, m.Value, depth+1)
		case strings.ContainsAny(m.Name, "[]"):
			err = builtin.Mistakef("a property of %.100q has a bracket in its name", name)
		default:
			err = cmp.Or(w.room.take(len(name)), w.addAll(name+"["+m.Name+"]", m.Value, depth+1))
		}
	}
	return err
}

// pairs returns a value in this style: one pair, or one for each item if it is exploded. An empty array or object has none.
func (s style) pairs(name string, v wire.Value, escape func(string) string, left *room) ([]pair, error) {
	w := writing{style: s, escape: escape, room: left}
	if err := w.addAll(name, v, 0); err != nil || s.explode || s.kind == deepObject || !s.isList(v) || w.pairs == nil {
		return w.pairs, err
	}
	var items []string
	for _, p := range w.pairs {
		if v.Kind() == '{' {
			items = append(items, p.name)
		}
		items = append(items, p.value)
	}
	between := s.between
	if between != "," { // which alone can stand unescaped, and so be told from one within an item
		between = escape(between)
	}
	value, err := joinItems(name, items, between)
	return []pair{{name, escape(name), value}}, err
}

func (s style) isList(v wire.Value) bool { return !s.asJSON && (v.Kind() == '[' || v.Kind() == '{') }

func joinItems(name string, items []string, between string) (string, error) {
	if slices.ContainsFunc(items, func(item string) bool { return strings.Contains(item, between) }) {
		return "", builtin.Mistakef("an item of %q holds what stands between items (%s), so the API would take it for the start of another", name, between)
	}
	return strings.Join(items, between), nil
}

// expand returns a value as it stands in a path or a header.
func (s style) expand(name string, v wire.Value, escape func(string) string, left *room) (string, error) {
	pairs, err := s.pairs(name, v, escape, left)
	named := s.kind == matrix || s.explode && s.isList(v) && v.Kind() == '{'
	parts := make([]string, len(pairs))
	for i, p := range pairs {
		if parts[i] = p.value; s.kind == matrix && p.value == "" {
			parts[i] = p.name
		} else if named {
			parts[i] = p.name + "=" + p.value
		}
	}
	mark := map[string]string{label: ".", matrix: ";"}[s.kind]
	if err != nil || !s.explode || !s.isList(v) {
		return mark + strings.Join(parts, ""), err
	}
	joined, err := joinItems(name, parts, cmp.Or(mark, ","))
	return mark + joined, err
}

// names holds those of a request's parameters, as the laxest API reads them.
type names map[string]bool

func stem(name string) string {
	name, _, _ = strings.Cut(strings.ToLower(name), "[")
	return alike.Replace(name)
}

var alike = strings.NewReplacer(".", "_", " ", "_")

// check keeps the properties of an exploded object from standing in for another parameter.
func (n names) check(own string, pairs []pair) error {
	for _, p := range pairs {
		if p.key != own && !strings.HasPrefix(p.key, own+"[") && (n[stem(p.key)] || stem(p.key) == "_method") {
			return builtin.Mistakef("%.100q cannot have the property %.100q, which is a parameter of its own", own, p.key)
		}
	}
	return nil
}

func join(pairs []pair, between string) string {
	parts := make([]string, len(pairs))
	for i, p := range pairs {
		parts[i] = p.name + "=" + p.value
	}
	return strings.Join(parts, between)
}
