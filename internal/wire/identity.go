package wire

import (
	"runtime/debug"
	"sync"
)

// Product is the name that the gateway gives to clients and servers.
const Product = "mcp-gateway"

// BuildVersion returns the version that the Go toolchain stamped on this binary.
func BuildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Identity returns the gateway's serverInfo, which is also its clientInfo.
var Identity = sync.OnceValue(func() Value {
	return Object{Text("name", Product), Text("version", BuildVersion())}.Value()
})
