package config

import (
	"bytes"
	"encoding"
	"encoding/json/jsontext"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var update = flag.Bool("update", false, "write docs/gateway.schema.json anew")

const schemaPath = "../docs/gateway.schema.json"

// described says where the keys of each type are described: in a page, or in its section that starts with a heading.
var described = map[string]string{
	"Config": "configuration.md#Top-level keys", "Server": "configuration.md#Servers", "Limits": "configuration.md#Limits", "Builtins": "connectors.md#",
	"Shutdown": "operation.md#Stopping", "TLS": "operation.md#TLS", "ListenerTLS": "operation.md#TLS", "Log": "monitoring.md#Logs", "Credential": "credentials.md",
	"Auth": "identity.md#", "Issuer": "identity.md#Issuers", "Provider": "identity.md#Issuers", "SignIn": "sign-in.md#Keys", "Client": "sign-in.md#Clients",
	"Role": "access.md", "Rule": "access.md#Roles", "Selector": "access.md#Roles", "RateLimit": "control.md#Rate limits", "Approvals": "control.md#By an approver", "Webhook": "control.md#By an approver",
	"Profile": "profiles.md#", "Override": "profiles.md#", "CacheRule": "servers.md#Caching results", "Audit": "audit.md#What a record holds of the content#Retention#Delivery to a SIEM",
	"Redact": "audit.md#What a record holds of the content", "LLM": "protocol.md#A model for sampling", "Embeddings": "search.md#Embeddings",
	"OpenAPI": "openapi.md#", "Database": "databases.md#", "Query": "databases.md#Named queries", "Parameter": "databases.md#Named queries", "Knowledge": "connectors.md#Knowledge",
	"Files": "connectors.md#Files", "Web": "connectors.md#Web", "Reach": "connectors.md#Web", "Search": "connectors.md#Web", "Memory": "connectors.md#Memory", "Code": "scripts.md#Code", "Plugin": "scripts.md#Plugins",
}

// textOf returns what is at a place. An empty heading stands for the start of the page.
func textOf(t *testing.T, place string) string {
	page, headings, inSections := strings.Cut(place, "#")
	whole, err := os.ReadFile(filepath.Join("../docs", page))
	if err != nil {
		t.Fatal(place, err)
	}
	var text strings.Builder
	for i, section := range regexp.MustCompile(`(?m)^##+ `).Split(string(whole), -1) {
		if heading, _, _ := strings.Cut(section, "\n"); !inSections || slices.Contains(strings.Split(headings, "#"), heading) || i == 0 && headings == "" {
			text.WriteString(section)
		}
	}
	return text.String()
}

var link = regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`)

// describe returns what the docs say of a key, which they must name.
func describe(t *testing.T, owner reflect.Type, key string) string {
	place := described[owner.Name()]
	text, named := textOf(t, place), regexp.MustCompile("[`. {]"+key+"(`|:|\\.\\w+`)")
	if !named.MatchString(text) {
		t.Errorf("%s does not have the key %s of %s", place, key, owner.Name())
	}
	page, _, _ := strings.Cut(place, "#")
	hasDefaults := false
	for line := range strings.Lines(link.ReplaceAllString(text, "$1")) {
		switch cells := strings.Split(strings.Trim(line, "| \n"), " | "); {
		case !strings.HasPrefix(line, "| ") || len(cells) < 2:
		case !strings.HasPrefix(cells[0], "`"):
			hasDefaults = cells[1] == "Default"
		case named.MatchString(cells[0]) && hasDefaults && len(cells) == 3:
			return cells[2] + ". Default: " + cells[1] + ". See docs/" + page
		case named.MatchString(cells[0]):
			return strings.TrimPrefix(cells[1], "| ") + ". See docs/" + page
		}
	}
	return "See docs/" + page
}

// schemaOf follows [decoder.decode].
func schemaOf(t *testing.T, kind reflect.Type, defs *wire.Object) wire.Object {
	parse := func(text string) wire.Object {
		o, _ := wire.ParseObject(wire.Value(text))
		return o
	}
	orVariable := func(schema string) wire.Object {
		return parse(`{"anyOf":[` + schema + `,{"$ref":"#/$defs/variable"}]}`)
	}
	const scalar = `{"type":["string","number","boolean"]}`
	switch value := reflect.New(kind).Interface().(type) {
	case *Words:
		return parse(`{"anyOf":[` + scalar + `,{"type":"array","items":` + scalar + `}]}`)
	case interface{ choices() []string }:
		return orVariable(`{"enum":` + string(wire.Strings(value.choices())) + `}`)
	case *time.Duration:
		return orVariable(`{"type":"string","pattern":"^([0-9.]+(ns|us|µs|ms|s|m|h))+$"}`)
	case *bool:
		return orVariable(`{"type":"boolean"}`)
	case *int:
		return orVariable(`{"type":"integer","minimum":1}`)
	case encoding.TextUnmarshaler, *string:
		return parse(scalar)
	}
	switch kind.Kind() {
	case reflect.Pointer:
		return schemaOf(t, kind.Elem(), defs)
	case reflect.Slice:
		return wire.Object{wire.Text("type", "array"), wire.Field("items", schemaOf(t, kind.Elem(), defs).Value())}
	case reflect.Map:
		return append(parse(`{"type":["object","null"]}`), wire.Field("additionalProperties", schemaOf(t, kind.Elem(), defs).Value()))
	}
	if defs.Get(kind.Name()) == nil {
		var properties wire.Object
		keys, fields := keysOf(kind)
		for i, key := range keys {
			owner := kind
			for _, index := range fields[i][:len(fields[i])-1] {
				owner = owner.Field(index).Type
			}
			property := append(wire.Object{wire.Text("description", describe(t, owner, key))}, schemaOf(t, kind.FieldByIndex(fields[i]).Type, defs)...)
			properties = append(properties, wire.Field(key, property.Value()))
		}
		*defs = append(*defs, wire.Field(kind.Name(), append(parse(`{"type":["object","null"],"additionalProperties":false}`), wire.Field("properties", properties.Value())).Value()))
	}
	return wire.Object{wire.Text("$ref", "#/$defs/"+kind.Name())}
}

// The schema is made from the types and the docs, so this also holds that the docs have each key.
func TestTheSchemaIsThatOfTheCodeAndTheDocs(t *testing.T) {
	defs := wire.Object{wire.Field("variable", wire.Value(`{"type":"string","pattern":"\\$\\{"}`))}
	root := schemaOf(t, reflect.TypeFor[Config](), &defs)
	want := slices.Concat(wire.Object{wire.Text("$schema", "https://json-schema.org/draft/2020-12/schema"), wire.Text("title", "MCP Gateway's config")}, root, wire.Object{wire.Field("$defs", defs.Value())}).Value()
	_ = want.Indent(jsontext.WithIndent(" "))
	if want = append(want, '\n'); *update {
		_ = os.WriteFile(schemaPath, want, 0o644)
	}
	if got, _ := os.ReadFile(schemaPath); !bytes.Equal(got, want) {
		t.Error("docs/gateway.schema.json is out of date: go test ./config -run Schema -update")
	}
	tableKey := regexp.MustCompile("`([a-z]\\w*)`")
	for _, place := range described {
		inKeys := false
		for line := range strings.Lines(textOf(t, place)) {
			first, _, _ := strings.Cut(strings.TrimPrefix(line, "| "), " |")
			inKeys = strings.HasPrefix(line, "|") && (inKeys || strings.HasPrefix(first, "Key"))
			for _, key := range tableKey.FindAllStringSubmatch(first, -1) {
				if inKeys && !bytes.Contains(want, []byte(`"`+key[1]+`": {`)) {
					t.Errorf("%s has the key %s, which the code has not", place, key[1])
				}
			}
		}
	}
}

func TestEachExampleFitsTheSchema(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	check := func(name, text string) error {
		value, err := ToJSON(name, []byte(text))
		if err != nil {
			return err
		}
		parsed, _ := jsonschema.UnmarshalJSON(bytes.NewReader(value))
		return schema.Validate(parsed)
	}
	if check("a", "mcpServers: {a: {isolaton: user}}") == nil || check("a", "limits: {sessions: many}") == nil {
		t.Error("the schema takes a fault")
	}
	keys, _ := keysOf(reflect.TypeFor[Config]())
	block, checked := regexp.MustCompile("(?s)```yaml\n((?:"+strings.Join(keys, "|")+"):.*?)```"), 0
	for _, pattern := range []string{"../docs/*.md", "../examples/gateway.yaml", "../examples/*/gateway.yaml", "../deploy/compose/gateway/gateway.yaml"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			examples := [][]string{{"", string(text)}}
			if strings.HasSuffix(path, "kubernetes.md") {
				continue // it shows the chart's values
			} else if strings.HasSuffix(path, ".md") {
				examples = block.FindAllStringSubmatch(string(text), -1)
			}
			for _, example := range examples {
				if checked++; check(path, example[1]) != nil {
					t.Errorf("%s: %v", path, check(path, example[1]))
				}
			}
		}
	}
	if checked < 40 {
		t.Errorf("only %d examples were found", checked)
	}
}
