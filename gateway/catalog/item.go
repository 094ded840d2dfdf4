package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/omni"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// Item is a tool, prompt, resource or template. It never changes.
type Item struct {
	Server *config.Server
	Kind   wire.Kind
	Name   string // the server's own name or URI
	Shown  string // what clients call it

	// NeedsTask is set for a tool that runs only as a legacy task.
	NeedsTask bool
	// Connects is set for the gateway's own tool that has a user connect their account.
	Connects bool

	annotations wire.Object
	digest      lazy[string]
	schema      lazy[*omni.Schema]
	appOnly     bool // the tool is for its MCP App, and must be kept from a model
	mirrored    []mirroredArgument
	source      wire.Value // as the server listed it
	// As clients of each generation get it. They are the same for nearly all.
	modern, legacy wire.Value
	pattern        func() *regexp.Regexp // of a template; gives nil if it is invalid
}

// Target returns the item as policy knows it.
func (i *Item) Target() policy.Target {
	return policy.Target{Server: i.Server.Key, Kind: i.Kind, Name: i.Name, Annotations: i.annotations}
}

// Definition returns a tool as the registry knows it.
func (i *Item) Definition() registry.Definition { return registry.Define(i.Name, i.source) }

// Digest returns that of the tool's definition.
func (i *Item) Digest() string { return i.digest.get(func() string { return i.Definition().Digest }) }

// Mirrors returns the arguments of a call that the tool wants repeated as HTTP headers.
func (i *Item) Mirrors(arguments wire.Value) []wire.Mirror {
	if len(i.mirrored) == 0 {
		return nil
	}
	mirrors := make([]wire.Mirror, len(i.mirrored))
	for n, m := range i.mirrored {
		mirrors[n] = wire.Mirror{Header: m.header, Value: wire.Lookup(arguments, m.path)}
	}
	return mirrors
}

func (i *Item) matches(uri string) bool {
	if uri == i.Name {
		return true
	}
	fixed, _, _ := strings.Cut(i.Name, "{")
	return strings.HasPrefix(uri, fixed) && i.pattern() != nil && i.pattern().MatchString(uri)
}

// memberTypes holds the type of each optional member that clients check, by the first
// character of its JSON. They discard a whole list for one item that fails.
var memberTypes = map[string]string{
	"name": `"`, "title": `"`, "description": `"`, "mimeType": `"`, "size": "0", "icons": "[", "arguments": "[", "required": "tf",
	"annotations": "{", "_meta": "{", "execution": "{", "outputSchema": "{",
	"readOnlyHint": "tf", "destructiveHint": "tf", "idempotentHint": "tf", "openWorldHint": "tf",
}

func checkMembers(o wire.Object) error {
	for _, m := range o {
		if kinds, checked := memberTypes[m.Name]; checked && !strings.ContainsRune(kinds, rune(m.Value.Kind())) {
			return fmt.Errorf("%q cannot be %.20s", m.Name, m.Value)
		}
	}
	return nil
}

// newItem prepares what a server listed. With an error it returns what it has read of the name.
func (n *Names) newItem(s *config.Server, kind wire.Kind, source wire.Value) (*Item, error) {
	key := wire.Kinds[kind].Key
	source = slices.Clone(source) // so that an item does not keep its whole page in memory
	o, err := wire.ParseObject(source)
	item := &Item{Server: s, Kind: kind, Name: o.Text(key), source: source}
	switch {
	case err != nil:
		return item, err
	case item.Name == "":
		return item, fmt.Errorf("it has no %q", key)
	case o.Get("name") == nil:
		return item, errors.New(`it has no "name"`)
	}
	arguments, _ := wire.ParseArray(o.Get("arguments"))
	for _, argument := range arguments {
		fields, _ := wire.ParseObject(argument)
		if err = errors.Join(err, checkMembers(fields)); !fields.Has("name") {
			err = errors.New(`an argument has no "name"`)
		}
	}
	if err := errors.Join(err, checkMembers(o), checkMembers(o.Child("annotations"))); err != nil {
		return item, err
	}

	if item.Shown = n.Name(s, item.Name); kind.HasURI() {
		item.Shown = n.URI(s, item.Name)
	}
	if item.Shown != item.Name {
		o = o.With(key, wire.Quote(item.Shown))
	}
	o = n.mapAppURI(s, o)
	item.modern = o.Value()
	item.legacy = item.modern
	switch kind {
	case wire.Tool:
		item.annotations = o.Child("annotations")
		if visibility, _ := wire.ParseArray(o.Child("_meta").Child("ui").Get("visibility")); visibility != nil {
			item.appOnly = !slices.ContainsFunc(visibility, func(v wire.Value) bool { return string(v) == `"model"` })
		}
		item.NeedsTask = o.Child("execution").Text("taskSupport") == "required"
		if item.mirrored, err = checkSchemas(o); err != nil {
			return item, err
		}
		if legacy, changed := legacyTool(o); changed {
			item.legacy = legacy.Value()
		}
	case wire.Template:
		item.pattern = sync.OnceValue(func() *regexp.Regexp {
			if template, err := uritemplate.New(item.Name); err == nil {
				return template.Regexp()
			}
			return nil
		})
	}
	return item, nil
}

// mapAppURI returns a tool, or a tool's result, with the URI of its MCP App as clients see it.
func (n *Names) mapAppURI(s *config.Server, o wire.Object) wire.Object {
	const flat, nested = "ui/resourceUri", "resourceUri"
	meta := o.Child("_meta")
	ui := meta.Child("ui")
	if meta.Text(flat) == "" && ui.Text(nested) == "" {
		return o
	}
	if uri := meta.Text(flat); uri != "" {
		meta = meta.With(flat, wire.Quote(n.URI(s, uri)))
	}
	if uri := ui.Text(nested); uri != "" {
		meta = meta.With("ui", ui.With(nested, wire.Quote(n.URI(s, uri))).Value())
	}
	return o.With("_meta", meta.Value())
}

// MapResult returns a server's result with its resource URIs as clients see them.
func (n *Names) MapResult(s *config.Server, result wire.Result) wire.Result {
	result = result.MapURIs(func(uri string, link bool) string {
		if link {
			return n.link(s, uri)
		}
		return n.URI(s, uri)
	})
	result.Fields = n.mapAppURI(s, result.Fields)
	return result
}
