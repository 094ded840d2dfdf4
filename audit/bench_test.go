package audit

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var (
	benchRecords = flag.Int("records", 5_000_000, "how many records BenchmarkNewest100 writes first")
	benchDir     = flag.String("dir", "", "a data folder to write them to and keep")
	benchURL     = flag.String("database", "", "the URL of an empty PostgreSQL database to use in place of SQLite")
)

// BenchmarkNewest100 queries a log of 1,000 users and 2,000 tools, at 50 calls a second.
// No two of the records that a query finds are likely to be stored together.
func BenchmarkNewest100(b *testing.B) {
	dir := *benchDir
	if dir == "" {
		dir = b.TempDir()
	}
	store, random := openStore(b, *benchURL, dir), rand.New(rand.NewPCG(1, 1))
	log := openLog(store, dir)
	for i := range *benchRecords {
		user, tool, outcome := random.IntN(1000), random.IntN(2000), wire.OutcomeOK
		if random.IntN(10_000) == 0 {
			outcome = wire.OutcomeTimeout
		}
		id := must(log.Begin(Call{
			Time: epoch.Add(time.Duration(i) * 20 * time.Millisecond), Subject: fmt.Sprint("user", user), Issuer: "mcp-gateway", Roles: []string{"developer"},
			Client: "client 1.0", Address: "127.0.0.1", Method: wire.CallTool, Server: fmt.Sprint("server", tool%50), Name: fmt.Sprint("tool", tool),
			Arguments: fmt.Appendf(nil, `{"query":"order %d"}`, random.Int()),
		}))
		check(log.Finish(id, End{Outcome: outcome, DurationMs: 12.5, ResultBytes: 512, ResultDigest: fmt.Sprintf("sha256:%032x%032x", random.Uint64(), random.Uint64())}))
	}
	check(log.Close(b.Context()))
	if *benchURL == "" {
		b.Logf("the database has %d bytes a record", must(os.Stat(database.Path(dir))).Size()/int64(*benchRecords))
	}

	for _, t := range []term{{FieldSubject, "user7"}, {FieldName, "tool7"}, {FieldOutcome, "timeout"}, {FieldOutcome, "ok"}} {
		b.Run(string(t.field)+"="+t.value, func(b *testing.B) {
			for b.Loop() {
				found := 0
				for _, err := range store.Records(b.Context(), Filter{Equal: map[Field]string{t.field: t.value}, NewestFirst: true}) {
					if found++; err != nil || found == 100 {
						break
					}
				}
				if found != 100 {
					b.Fatalf("found %d records", found)
				}
			}
		})
	}
}
