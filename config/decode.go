package config

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// maxNodes bounds what a file's aliases can expand to.
const maxNodes = 1_000_000

// decoder fills structs from one file's tree. It exists because a value must be
// expanded between parsing and typing, and each fault needs its line and key.
type decoder struct {
	*loader
	expander
	// foreign is set for a client's file, whose unknown keys belong to that client.
	foreign bool
	// switchedOff, if set, names servers that the file turns off outside their entries.
	switchedOff func(key string) bool
	nodes       int
}

func (d *decoder) decode(node *yaml.Node, into reflect.Value, at place) {
	if d.nodes++; d.nodes > maxNodes {
		d.problems.add(place{file: at.file, key: "aliases"}, "expand to more than %d values", maxNodes)
		return
	}
	node = resolve(node)
	d.places[at.key] = at
	_, isText := into.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := into.Kind(); {
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(node, into.Elem(), at)
	case node.Tag == "!!null":
		// An empty section is harmless. An empty value or list may be a rule that was lost.
		if kind != reflect.Map && kind != reflect.Struct || isText {
			d.problems.add(at, "has no value: give one, or remove the key")
		}
	case into.Type() == reflect.TypeFor[JSON]():
		into.SetString(string(d.json(node, at, 0)))
	case kind == reflect.Struct && !isText:
		d.fields(node, into, at)
	case kind == reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for _, e := range d.entries(node, at) {
			value := reflect.New(into.Type().Elem()).Elem()
			d.decode(e.value, value, e.at)
			into.SetMapIndex(reflect.ValueOf(e.key), value)
		}
	case kind == reflect.Slice:
		if node.Kind == yaml.ScalarNode && into.Type() == reflect.TypeFor[Words]() {
			node = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{node}}
		} else if node.Kind != yaml.SequenceNode {
			d.problems.add(at, "must be a list, such as [a, b]")
			return
		}
		into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			d.decode(item, into.Index(i), at.child(fmt.Sprintf("[%d]", i), item.Line))
		}
	case node.Kind != yaml.ScalarNode:
		d.problems.add(at, "must be a single value, not a list or a map")
	case !strings.HasPrefix(node.Tag, "!!"):
		d.problems.add(at, "starts with a YAML tag (!): put the value in quotes")
	default:
		text, err := d.expand(node.Value, at.key)
		if err != nil {
			d.problems.add(at, "%v", err)
		} else if conditionKey.MatchString(at.key) && strings.TrimSpace(text) == "" {
			d.problems.add(at, "is empty: give a condition, or remove the key")
		} else if want := setScalar(into, text); want != nil {
			d.problems.add(at, "must be %v, not %+q", want, node.Value) // not text, which may be a secret
		}
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// setScalar stores text in into, or returns an error that says what was expected.
func setScalar(into reflect.Value, text string) error {
	switch target := into.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		if *target, _ = time.ParseDuration(text); *target <= 0 {
			return errors.New("a duration with its unit and above zero, such as 30s, 5m or 24h")
		}
	case *bool:
		if *target = strings.EqualFold(text, "true"); !*target && !strings.EqualFold(text, "false") {
			return errors.New("true or false")
		}
	case *int:
		if *target, _ = strconv.Atoi(text); *target <= 0 {
			return errors.New("a whole number above 0")
		}
	case interface{ choices() []string }:
		if !slices.Contains(target.choices(), text) {
			return errors.New("one of " + strings.Join(target.choices(), ", "))
		}
		into.SetString(text)
	default:
		into.SetString(text)
	}
	return nil
}

func (d *decoder) fields(node *yaml.Node, into reflect.Value, at place) {
	keys, fields := keysOf(into.Type())
	if i := slices.Index(keys, builtinKinds[0]); d.foreign && i >= 0 { // a client means something else by these
		keys, fields = slices.Delete(keys, i, i+len(builtinKinds)), slices.Delete(fields, i, i+len(builtinKinds))
	}
	for _, e := range d.entries(node, at) {
		switch i := slices.Index(keys, e.key); {
		case i >= 0:
			d.decode(e.value, into.FieldByIndex(fields[i]), e.at)
		case d.foreign:
			// A slip of the pen in a key that matters is not left to mean nothing.
			if best, distance := nearest(e.key, keys); distance <= 1 {
				d.problems.add(e.at, "unknown key %+q: did you mean %q?", e.key, best)
			}
		case slices.Contains(keys, clientKeys[e.key]):
			d.problems.add(e.at, "unknown key %+q: the gateway's own word for it is %q", e.key, clientKeys[e.key])
		default:
			d.problems.add(e.at, "unknown key %+q: %s", e.key, Suggest(e.key, keys))
		}
	}
}

// keysOf returns the keys of a struct type, and the index of each one's field.
func keysOf(t reflect.Type) (keys []string, fields [][]int) {
	for _, field := range reflect.VisibleFields(t) {
		if key := field.Tag.Get("yaml"); key != "" {
			keys, fields = append(keys, key), append(fields, field.Index)
		}
	}
	return keys, fields
}

type entry struct {
	key   string
	value *yaml.Node
	at    place
}

// entries returns the entries of a map, with those that it merges in by <<.
func (d *decoder) entries(node *yaml.Node, at place) []entry {
	var all []entry
	taken, visited := map[string]bool{}, map[*yaml.Node]bool{}
	for queue := []*yaml.Node{node}; len(queue) > 0; queue = queue[1:] {
		node := resolve(queue[0])
		if visited[node] || node.Tag == "!!null" {
			continue
		}
		visited[node] = true
		if node.Kind != yaml.MappingNode {
			d.problems.add(at, "must be a map of keys and values")
			continue
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := pair[0], resolve(pair[1])
			e := entry{key.Value, value, at.child(key.Value, key.Line)}
			switch first, twice := lines[e.key]; {
			case twice:
				d.problems.add(e.at, "appears twice, first on line %d", first)
			case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
				queue = append(queue, value.Content...)
			case key.Tag == "!!merge":
				queue = append(queue, value)
			case !taken[e.key]:
				all = append(all, e)
			}
			lines[e.key], taken[e.key] = key.Line, true
		}
	}
	return all
}

// mapping is the inverse of entries.
func mapping(entries []entry) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range entries {
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: e.key, Line: e.at.line}, e.value)
	}
	return node
}

// without returns an entry whose map lacks some keys.
func (d *decoder) without(e entry, keys ...string) entry {
	e.value = mapping(slices.DeleteFunc(d.entries(e.value, e.at), func(inner entry) bool { return slices.Contains(keys, inner.key) }))
	return e
}

// conditionKey matches where a condition stands, and not a header or a variable that is called so.
var conditionKey = regexp.MustCompile(`^(roles|rateLimits|cache|profiles)\b.*\.when$`)
