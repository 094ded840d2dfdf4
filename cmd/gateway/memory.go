package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// paceCollector suits the garbage collector to a process whose memory ranges from a few
// MB to hundreds, unless GOGC is set. It runs until ctx ends.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	// A small heap would be collected many times a second. This is never touched, so it
	// takes no memory, and only moves the collector's target.
	defer runtime.KeepAlive(make([]byte, 12<<20))
	// A large one is mostly open streams or the journal's batches, and would be allowed to double.
	const headroom, leastPercent, manyGoroutines = 24 << 20, 20, 1000
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	for percent, most := 100, 0; wire.Sleep(ctx, time.Second); {
		metrics.Read(samples)
		live := samples[0].Value.Uint64() + samples[1].Value.Uint64()
		if wanted := int(min(max(100*headroom/(live+1)/10*10, leastPercent), 100)); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		// An idle process would keep what ended streams had for many minutes.
		if now := runtime.NumGoroutine(); now < most/2 && most > manyGoroutines {
			debug.FreeOSMemory()
			most = now
		} else {
			most = max(most, now)
		}
	}
}
