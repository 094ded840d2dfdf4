package config

import (
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// JSON is an object of any shape, written as YAML. References in it are not filled in.
type JSON string

// json returns a node as JSON. Numbers keep their digits.
func (d *decoder) json(node *yaml.Node, at place, depth int) wire.Value {
	const maxDepth = 100 // which an alias inside itself reaches
	if d.nodes++; d.nodes > maxNodes || depth > maxDepth {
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
	case node.Tag == "!!bool":
		return wire.Value(strings.ToLower(node.Value))
	case (node.Tag == "!!int" || node.Tag == "!!float") && !wire.Value(node.Value).IsValid():
		d.problems.add(at, "%+q must be a number as JSON writes it, or be in quotes", node.Value)
	case node.Tag == "!!int" || node.Tag == "!!float":
		return wire.Value(node.Value)
	}
	return wire.Quote(node.Value)
}
