package config

import (
	"fmt"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// JSON is an object of any shape, written as YAML. References in it are not filled in.
type JSON string

// ToJSON returns a document in YAML, which is not the gateway's own, as JSON.
func ToJSON(name string, text []byte) (wire.Value, error) {
	root, err := parseYAML(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d := &decoder{loader: new(loader), foreign: true, nodes: -len(text)} // only what aliases add is bounded
	value := d.json(root, place{file: name}, 0)
	return value, d.problems.err()
}

// json returns a node as JSON. Numbers keep their digits.
func (d *decoder) json(node *yaml.Node, at place, depth int) wire.Value {
	const bytesPerValue = 32
	const maxDepth = 100 // which an alias inside itself reaches
	if d.nodes += 1 + (len(resolve(node).Value)+len(at.key))/bytesPerValue; d.nodes > maxNodes || depth > maxDepth {
		d.problems.add(place{file: at.file, key: "aliases"}, "expand to more than %d values, or %d levels", maxNodes, maxDepth)
		return wire.Value("null")
	}
	switch node = resolve(node); {
	case node.Kind == yaml.MappingNode || depth == 0:
		object := wire.Object{}
		for _, e := range d.entries(node, at) {
			object = append(object, wire.Field(e.key, d.json(e.value, e.at, depth+1)))
		}
		return object.Value()
	case node.Kind == yaml.SequenceNode:
		var values []wire.Value
		for _, item := range node.Content {
			values = append(values, d.json(item, at, depth+1))
		}
		return wire.Array(values)
	case node.Tag == "!!null":
		return wire.Value("null")
	case node.Tag == "!!bool" && (strings.EqualFold(node.Value, "true") || strings.EqualFold(node.Value, "false")):
		return wire.Value(strings.ToLower(node.Value))
	case node.Tag != "!!int" && node.Tag != "!!float":
	case wire.Value(node.Value).IsValid():
		return wire.Value(node.Value)
	case !d.foreign:
		d.problems.add(at, "%+q must be a number as JSON writes it, or be in quotes", node.Value)
	default: // .5 and +1 are numbers, while 007 is most often a code
		if n, err := strconv.ParseFloat(node.Value, 64); err == nil && node.Value[0] != '0' {
			return strconv.AppendFloat(nil, n, 'g', -1, 64)
		}
	}
	return wire.Quote(node.Value)
}
