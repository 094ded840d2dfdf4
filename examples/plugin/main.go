//go:build wasip1

// Command plugin is a WebAssembly module with one tool, which counts words.
package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/extism/go-pdk"
)

//go:wasmexport list_tools
func listTools() int32 {
	pdk.OutputString(`{"tools": [{
		"name": "count",
		"description": "Count the words of a text",
		"inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
		"annotations": {"readOnlyHint": true}
	}]}`)
	return 0
}

//go:wasmexport call_tool
func callTool() int32 {
	if err := count(); err != nil {
		pdk.SetError(err)
		return 1
	}
	return 0
}

func count() error {
	var call struct{ Arguments struct{ Text *string } }
	if err := pdk.InputJSON(&call); err != nil || call.Arguments.Text == nil {
		return errors.New(`"text" must be a string`)
	}
	ignore, _ := pdk.GetConfig("ignore")
	ignored, n := strings.Fields(ignore), 0
	for word := range strings.FieldsSeq(*call.Arguments.Text) {
		if !slices.Contains(ignored, word) {
			n++
		}
	}
	pdk.OutputString(fmt.Sprintf(`{"content": [{"type": "text", "text": "%d words"}]}`, n))
	return nil
}

func main() {}
