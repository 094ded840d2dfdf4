//go:build wasip1

// Command plugin does what its one tool's argument says, and most of that is not allowed.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/extism/go-pdk"
)

var (
	calls int
	kept  [][]byte
)

//go:wasmexport list_tools
func listTools() int32 {
	pdk.OutputString(`{"tools":[{"name":"do","inputSchema":{"type":"object"}}]}`)
	return 0
}

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

//go:wasmexport call_tool
func callTool() int32 {
	var call struct {
		Arguments struct{ What, With string }
		User      struct{ Subject string }
	}
	_ = pdk.InputJSON(&call)
	var said any
	switch with := call.Arguments.With; call.Arguments.What {
	case "state":
		calls++
		setting, _ := pdk.GetConfig("setting")
		said = fmt.Sprint(call.User.Subject, " ", calls, " ", pdk.GetVar("kept"), " ", os.Environ(), " ", setting)
		pdk.SetVar("kept", []byte("a secret"))
	case "loop":
		for {
			calls++
		}
	case "recurse":
		said = fibonacci(200)
	case "allocate":
		for {
			kept = append(kept, make([]byte, 8<<20))
		}
	case "panic":
		panic(with)
	case "fail":
		pdk.SetErrorString(with)
		return 1
	case "raw":
		pdk.OutputString(with)
		return 0
	case "get":
		said = string(pdk.NewHTTPRequest(pdk.MethodGet, with).Send().Body())
	case "read":
		text, err := os.ReadFile(with)
		said = fmt.Sprint(string(text), err)
	case "write":
		said = os.WriteFile(with, []byte(call.User.Subject), 0o600)
	case "link":
		said = os.Symlink("../../../..", with)
	}
	text, _ := json.Marshal(fmt.Sprint(said))
	pdk.OutputString(`{"content":[{"type":"text","text":` + string(text) + `}]}`)
	return 0
}

func main() {}
