package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestWhichToolsAreWithheld(t *testing.T) {
	for properties, want := range map[string]string{
		`"type":{"type":["string","null"]},"required":{"type":"boolean"},"any":true`:        "",
		`"old":{"type":"array","items":[{"minimum":0,"exclusiveMinimum":true}]}`:            "",
		`"data":{"default":{"type":"int"},"const":{"x-mcp-header":""}}`:                     "",
		`"a":{"properties":{"b":{"type":"integer","x-mcp-header":"B"}}}`:                    "",
		`"a":{"anyOf":[{"type":"str"}]}`:                                                    `a.anyOf.type cannot be "str"`,
		`"a":{"required":true}`:                                                             "a.required cannot be true",
		`"a":"string"`:                                                                      "not a schema",
		`"a":{"type":"number","x-mcp-header":"A"}`:                                          "must be on a string",
		`"a":{"type":"string","x-mcp-header":"A B"}`:                                        "not the name of a header",
		`"a":{"items":{"type":"string","x-mcp-header":"A"}}`:                                `only "properties"`,
		`"a":{"type":"string","x-mcp-header":"A"},"b":{"type":"string","x-mcp-header":"a"}`: "another property",
	} {
		_, err := testNames.newItem(testServers[1], wire.Tool, wire.Value(`{"name":"t","inputSchema":{"type":"object","properties":{`+properties+`}}}`))
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", properties, err, want)
		}
	}
}
