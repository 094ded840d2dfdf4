package wire

import (
	"crypto/rand"
	"runtime/debug"
	"sync"
)

// Product is the name that the gateway gives to clients and servers.
const Product = "mcp-gateway"

// HeaderInstance carries Instance on requests to servers, so that a gateway which is
// among its own servers finds out.
const HeaderInstance = "Mcp-Gateway-Instance"

// Instance tells this process from all others.
var Instance = rand.Text()

// version is set by the linker's -X in a release.
var version string

// BuildVersion returns the version of the release, or else the one that the Go toolchain stamped on this binary.
func BuildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Identity returns the gateway's serverInfo, which is also its clientInfo.
var Identity = sync.OnceValue(func() Value {
	return Object{Text("name", Product), Text("version", BuildVersion())}.Value()
})
