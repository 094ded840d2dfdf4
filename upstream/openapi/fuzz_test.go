package openapi

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// FuzzDescription holds that each tool has a valid schema, and that no call leaves the API. Nothing is sent.
func FuzzDescription(f *testing.F) {
	example, _ := os.ReadFile("../../examples/openapi/api.yaml")
	f.Add(example, `{"id":"a/b"}`)
	f.Add([]byte(`{"openapi":"3.0.0","paths":{"/a/{p}.x":{"post":{"parameters":[{"name":"q","in":"query","style":"deepObject","schema":{"$ref":"#/S"}},{"name":"p","in":"path","style":"label"}],
		"requestBody":{"content":{"multipart/form-data":{"schema":{"allOf":[{"$ref":"#/S"}]},"encoding":{"s":{"explode":true}}}}}}}},
		"S":{"nullable":true,"minimum":1,"exclusiveMinimum":true,"required":["s"],"properties":{"s":{"$ref":"#/S"},"f":{"format":"binary","pattern":"^a$","enum":[1]}}}}`), `{"p":"1","q":{"a":[1]},"s":{"b":2},"f":"x"}`)
	f.Fuzz(func(t *testing.T, description []byte, arguments string) {
		unsent := errors.New("unsent")
		env := &builtin.Env{Server: &config.Server{Builtins: config.Builtins{OpenAPI: &config.OpenAPI{Spec: "/api.yaml", BaseURL: "http://api.invalid/v1"}}}}
		env.Send = func(_ context.Context, r builtin.Request) (*builtin.Response, error) {
			sent, err := url.Parse(r.URL.String())
			if err != nil || sent.Host != "api.invalid" || strings.ContainsAny(r.URL.RequestURI(), " \r\n#") {
				t.Fatalf("a request to %q", r.URL)
			} else if !strings.HasPrefix(path.Clean(sent.Path)+"/", "/v1/") && !bytes.Contains(description, []byte("servers")) && !bytes.ContainsAny(description, `\%`) && !bytes.Contains(description, []byte("..")) {
				t.Fatalf("a request to %q", r.URL)
			}
			return nil, unsent
		}
		root, err := parse("api.yaml", description)
		if err != nil {
			return
		}
		l := newLibrary(t.Context(), env)
		l.main = &document{address: addressOf(env.OpenAPI.Spec), root: root, children: map[string]map[string]wire.Value{}}
		l.documents[l.main.address.String()] = l.main
		tools, _ := newReader(l, newAPI(env)).read()
		for _, tool := range tools {
			compiler := jsonschema.NewCompiler()
			compiler.UseLoader(jsonschema.SchemeURLLoader{})
			schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(tool.Schema))
			if err == nil {
				_ = compiler.AddResource("tool:///input", schema)
				_, err = compiler.Compile("tool:///input")
			}
			if err != nil || !tool.Schema.IsValid() {
				t.Fatalf("%s: %v", tool.Schema, err)
			} else if given := wire.Value(strings.TrimSpace(arguments)); given.Kind() == '{' && given.IsValid() {
				_, _ = tool.Run(t.Context(), builtin.Call{Request: new(wire.Request)}, given)
			}
		}
	})
}
