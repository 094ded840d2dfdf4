package e2e

import (
	"bytes"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestVerifyFindsWhatSQLHasDone(t *testing.T) {
	each(t, []string{"SQLite", "PostgreSQL"}, func(t *testing.T, kind string) {
		url := ""
		if kind == "PostgreSQL" {
			url = backing.StartPostgres(t).URL
		}
		d := configure(t, "databaseUrl: %q\nmcpServers: {a: {%s}}", url, child(puppet.Options{})).launch().started()
		d.connect(modern, "ann").call("nothing", "{}")
		d.connect(modern, "bob").call("nothing", "{}")
		d.stop()
		d.write("gateway.log", d.output.String())
		contains(t, d.mustRun("audit", "verify", "--checkpoints", "gateway.log"), "it agrees with each checkpoint")

		db := must(database.Open(url, filepath.Join(d.dir, "data")))
		defer db.Close()
		id := d.lastRecord("--subject", "ann").ID
		journal, _, _ := strings.Cut(id, "-")
		run := func(statement string, args ...any) {
			must(db.Exec(strings.ReplaceAll(statement, "JOURNAL", strconv.FormatInt(must(strconv.ParseInt(journal, 16, 64)), 10)), args...))
		}
		fails := func(what, says string, args ...string) {
			t.Helper()
			stdout, stderr, code := d.run(append([]string{"audit", "verify"}, args...)...)
			equal(t, "the exit code with "+what, code, 1)
			contains(t, stderr, says)
			lacks(t, stdout, "intact")
		}

		// The journal is put into one block, in which ann's record is the second line.
		var text []byte
		decoder, encoder := must(zstd.NewReader(nil)), must(zstd.NewWriter(nil))
		defer decoder.Close()
		rows := must(db.Query("SELECT entries FROM audit_blocks WHERE journal = $1 ORDER BY first_seq", must(strconv.ParseInt(journal, 16, 64))))
		defer rows.Close()
		for block := []byte(nil); rows.Next() && rows.Scan(&block) == nil; {
			text = must(decoder.DecodeAll(block, text))
		}
		equal(t, "reading the blocks", rows.Err(), nil)
		run("DELETE FROM audit_blocks WHERE journal = JOURNAL AND first_seq > 1")
		store := func(lines ...[]byte) {
			run("UPDATE audit_blocks SET entries = $1 WHERE journal = JOURNAL", encoder.EncodeAll(slices.Concat(lines...), nil))
		}
		l := slices.Collect(bytes.Lines(text))
		other := bytes.Replace(l[1], []byte(`"ann"`), []byte(`"eve"`), 1)
		for what, lines := range map[string][][]byte{
			"a changed record": {l[0], other, l[2], l[3]}, "a removed record": {l[0], l[2], l[3]}, "an inserted record": {l[0], other, l[1], l[2], l[3]},
			"reordered records": {l[0], l[2], l[1], l[3]}, "a cut tail": {l[0]},
		} {
			store(lines...)
			fails(what, "the chain is broken at entry "+id+":")
		}
		equal(t, "the record of that check", d.lastRecord("--method", "audit/verify").Outcome, "error")
		// What is left can still be read.
		store(l[0], l[1])
		stdout, stderr, code := d.run("audit", "export", "--method", "tools/call")
		contains(t, stdout+stderr, `"subject":"ann"`, `"unreadable":true`, "some records cannot be read")
		equal(t, "the exit code of an export with a gap", code, 1)
		d.launch().started()
		d.admin(d.token("root"), "POST /audit/verify", "").is(200, "the chain is broken")
		contains(t, d.page(d.token("root"), "method=audit/verify&subject=root&outcome=failed").Records[0].Reason, "the log is not as it was written")
		d.stop()
		store(l...)
		d.mustRun("audit", "verify")
		contains(t, d.lastRecord("--method", "audit/verify").Reason, "the log is intact")

		run("DELETE FROM audit_counts")
		fails("other counts", "audit_counts is wrong")
		run("UPDATE audit_index SET key = key + 1 WHERE journal = JOURNAL")
		fails("another index", "the index is wrong about the record "+id)
		for _, table := range []string{"audit_blocks", "audit_journals", "audit_index"} {
			run("DELETE FROM " + table)
		}
		fails("everything removed", "the journal "+journal+" is missing, and had", "--checkpoints", "gateway.log")
	})
}
