package e2e

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestARecordSaysWhoDidWhat(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {My Server: {%s}}\nroles: {dev: {members: ['group:eng'], allow: [{servers: ['*']}]}}", child(puppet.Options{}))
	c := d.stranger(legacy, strings.TrimSpace(d.mustRun("token", "--subject", "u", "--email", "u@example.com", "--group", "eng"))).open()
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	began := time.Now()
	result := c.with("Traceparent", "00-"+trace+"-00f067aa0ba902b7-01").call("my-server__run", `{ "say": "hi", "sleepMs": 20 }`).ok()
	got := d.lastRecord()
	equal(t, "the record by its id", d.records("--id", got.ID), []record{got})
	if got.Time.Before(began.Add(-time.Second)) || got.DurationMs < 20 || got.CredentialID == "" || got.Session == "" || got.Session == c.session {
		t.Errorf("the record is %+v", got)
	}
	equal(t, "the record", got, record{
		ID: got.ID, CallID: got.ID, Time: got.Time, DurationMs: got.DurationMs, CredentialID: got.CredentialID, Session: got.Session,
		Subject: "u", Issuer: "mcp-gateway", Email: "u@example.com", Roles: []string{"dev"}, Client: "e2e 1", Address: "127.0.0.1",
		Method: "tools/call", Server: "My Server", Name: "run", Arguments: []byte(`{"say":"hi","sleepMs":20}`), TraceID: trace, Replica: must(os.Hostname()),
		Outcome: "ok", Reason: "allowed by roles.dev.allow[0]", ResultBytes: len(result), ResultDigest: fmt.Sprintf("sha256:%x", sha256.Sum256(result)),
	})
}

func TestEveryExchangeHasOneRecord(t *testing.T) {
	t.Parallel()
	d := startOne(t, "roles: {nothing: {}}")
	c := d.connect(legacy, "u")
	c.list("tools")
	c.call("a__run", "{}").ok()
	c.call("a__run", `{"result":{"content":[],"isError":true}}`).toolError()
	c.as(d.token("u", "nothing")).call("a__run", "{}")
	c.as("bad").call("a__run", "{}")
	c.request("made/up", "")
	c.post("{")
	slow := c.startCall("99", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000})
	slow.expect("notifications/progress")
	equal(t, "the outcome while it runs", d.outcomes("--outcome", "running"), []string{"running"})
	c.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":99}}`)
	slow.rest()
	c.begin(http.MethodDelete, "").rest()

	want := []string{
		"initialize ok", "notifications/initialized ok", "tools/list ok", "tools/call ok", "tools/call tool_error", "tools/call denied",
		"tools/call unauthenticated", "made/up error", " error", "tools/call cancelled", "notifications/cancelled ok", "DELETE ok",
	}
	for _, when := range []string{"while it runs", "after it has stopped"} {
		var got []string
		for _, r := range d.records() {
			if r.Issuer != "command-line" { // the reads of this test
				got = append(got, r.Method+" "+r.Outcome)
			}
		}
		equal(t, "the records "+when, got, want)
		equal(t, "those that still run", d.outcomes("--outcome", "running"), nil)
		contains(t, d.mustRun("audit", "verify"), "intact")
		d.stop()
	}
}

// stored returns all that a gateway has on the disk, and what it exports and logs.
func (d *daemon) stored() string {
	var all bytes.Buffer
	_ = filepath.WalkDir(filepath.Join(d.dir, "data"), func(path string, entry fs.DirEntry, _ error) error {
		text, _ := os.ReadFile(path)
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 {
			d.t.Errorf("%s has the mode %v", path, info.Mode())
		}
		all.Write(text)
		return nil
	})
	return all.String() + d.mustRun("audit", "export") + d.output.String()
}

func TestPayloadsAndSecrets(t *testing.T) {
	each(t, []string{"none", "arguments", "full"}, func(t *testing.T, payloads string) {
		d := configure(t, "mcpServers: {a: {%s}, b: {url: 'http://me:hunter2@%s/mcp?key=hunter2'}}\naudit: {payloads: %s, sync: always}", child(puppet.Options{}), backing.FreeAddress(), payloads)
		c := d.launch().ready().capable(legacy, "u", everyCapability)
		const secrets = `"deep":[{"apiKey":"hunter2","db":"postgres://me:hunter2@db/x"}],"headers":[{"name":"Authorization","value":"hunter2"}],"cmd":"curl -H 'Authorization: Basic hunter2'"`
		c.call("a__run", `{"say":"plain",`+secrets+`,"result":{"content":[{"type":"text","text":"shown"}],"password":"hunter2"}}`).ok()
		got := d.lastRecord()
		equal(t, "whether it has the arguments", bytes.Contains(got.Arguments, []byte("plain")), payloads != "none")
		equal(t, "whether it has the result", bytes.Contains(got.Result, []byte("shown")), payloads == "full")

		c.call("a__run", puppet.Script{Say: strings.Repeat("long ", 1e5), Bytes: 1}).ok()
		if got = d.lastRecord(); !got.ArgumentsCut || len(got.Arguments) > 17<<10 {
			t.Errorf("the record has %d bytes of arguments", len(got.Arguments))
		}
		c.read("a+https://me:hunter2@example.com/?token=hunter2").ok()
		c.read("b+memo:x").fails(http.StatusOK, -32603)
		s := c.startCall("1", "a__run", puppet.Script{Ask: []puppet.Question{elicitation("PIN?")}, Bytes: 1})
		c.answer(s.expect("elicitation/create").ID, `{"action":"accept","content":{"word":"hunter2"}}`)
		s.rest().ok()
		lacks(t, d.stored(), "hunter2", c.session, c.token)
	})
}

func TestOddTextCannotStallTheLog(t *testing.T) {
	t.Parallel()
	d := startOne(t, "")
	c := d.connect(legacy, "u")
	c.request("tools/call", `"name":"a\u0000\n\ud800","arguments":{"\u0000":"\udc00"}`).fails(http.StatusOK, -32602)
	c.call("a__run", `{"\u0000":"\udc00\u0000","deep":`+strings.Repeat("[", 200)+strings.Repeat("]", 200)+`}`).ok()
	c.post("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"\xc3\x28\"}")
	c.request(strings.Repeat("m", 1<<20), "")
	c.call("a__run", puppet.Script{Say: "last"}).ok()
	d.stop()
	equal(t, "the records", len(d.records()), 7)
	contains(t, d.mustRun("audit", "verify"), "intact")
}

func TestAFloodOfBadTokensIsCounted(t *testing.T) {
	t.Parallel()
	d := start(t, "")
	const flood = 1500
	c := d.stranger(modern, "bad")
	for range flood {
		c.request("tools/list", "")
	}
	d.stop()
	records, total := d.records("--outcome", "unauthenticated"), 0
	for _, r := range records {
		total += max(r.Count, 1)
	}
	equal(t, "the refusals", total, flood)
	if len(records) > 400 {
		t.Errorf("they take %d records", len(records))
	}
}

func TestKill9LosesNoRecord(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Era: modern})
	d := configure(t, "mcpServers: {a: {%s}}", entry)
	var answered sync.Map
	for round := range 3 {
		c := d.launch().ready().connect(modern, "u")
		before := len(server.Events())
		var load sync.WaitGroup
		for worker := range 16 {
			load.Go(func() {
				for i := 0; ; i++ {
					marker := fmt.Sprintf("%d-%d-%d", round, worker, i)
					body := c.message("", "tools/call", toolParams("a__run", puppet.Script{Say: marker, SleepMs: worker * worker, Bytes: 1}))
					resp, err := httpClient.Do(c.newRequest(t.Context(), http.MethodPost, body))
					if err != nil {
						return
					}
					text, _ := io.ReadAll(resp.Body)
					if _ = resp.Body.Close(); bytes.Contains(text, []byte(`"result"`)) {
						answered.Store(marker, true)
					}
				}
			})
		}
		eventually(t, "load", func() bool { return len(server.Events()) > before+300*(round+1) })
		_ = d.cmd.Process.Kill()
		load.Wait()
		<-d.exited
	}
	d.launch().ready()
	outcomes := map[string]string{}
	for _, r := range d.records("--method", "tools/call") {
		outcomes[decode[puppet.Script](t, r.Arguments).Say] += r.Outcome
	}
	unknown := 0
	for _, event := range server.Events() {
		if marker, called := strings.CutPrefix(event, "call "); called {
			_, got := answered.Load(marker)
			if outcomes[marker] == "unknown" && !got {
				unknown++
			} else if outcomes[marker] != "ok" {
				t.Errorf("call %s (answered: %v) has the outcome %q", marker, got, outcomes[marker])
			}
		}
	}
	equal(t, "whether any call was cut off", unknown > 0, true)
	contains(t, d.mustRun("audit", "verify"), "intact")
}

func TestNoCallRunsUnrecorded(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Era: modern})
	d := start(t, "mcpServers: {a: {%s}}", entry)
	c := d.connect(modern, "u")
	running := c.startCall("1", "a__run", puppet.Script{Steps: 1, SleepMs: 3000, Say: "withheld"})
	running.expect("notifications/progress")
	journals, away := filepath.Join(d.dir, "data", "journal"), filepath.Join(d.dir, "away")
	if err := os.Rename(journals, away); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the journal to fail", func() bool { return c.request("tools/list", "").Error != nil })
	c.call("a__run", puppet.Script{Say: "refused"}).toolError("refused", "audit log")
	lacks(t, running.rest().toolError("ran", "could not be written").body, "structuredContent")
	equal(t, "/readyz", d.probe("/readyz"), http.StatusServiceUnavailable)
	equal(t, "the refused calls that ran", count(server.Events(), "call refused"), 0)

	if err := os.Rename(away, journals); err != nil {
		t.Fatal(err)
	}
	d.ready()
	c.call("a__run", "{}").ok()
	d.stop()
	equal(t, "the outcomes", d.outcomes("--method", "tools/call"), []string{"unknown", "ok"})
	contains(t, d.mustRun("audit", "verify"), "intact")
}

func TestALockedDatabaseStopsNoCallAndDamageShows(t *testing.T) {
	t.Parallel()
	d := startOne(t, "")
	db := must(sql.Open("sqlite", filepath.Join(d.dir, "data", "gateway.db")+"?_txlock=immediate&_pragma=busy_timeout(10000)"))
	defer db.Close()
	lock, c, calls := must(db.Begin()), d.connect(modern, "u"), 0
	for began := time.Now(); time.Since(began) < 2*time.Second; calls++ {
		c.call("a__run", puppet.Script{Bytes: 1}).ok()
	}
	_ = lock.Rollback()
	equal(t, "the records", len(d.records()), calls)

	d.stop()
	for _, damage := range [][2]string{
		{`DELETE FROM audit_index`, "the index is wrong about the record"},
		{`DELETE FROM audit_blocks WHERE first_seq = (SELECT max(first_seq) FROM audit_blocks)`, "the chain is broken"},
	} {
		must(db.Exec(damage[0]))
		_, stderr, code := d.run("audit", "verify")
		equal(t, "the exit code of verify", code, 1)
		contains(t, stderr, damage[1])
	}
	secret := filepath.Join(d.dir, "data", "secret")
	equal(t, "removing the secret", os.Remove(secret), nil)
	_, stderr, _ := d.run("audit", "verify")
	contains(t, stderr, "without the secret")
	equal(t, "whether verify made a new one", linesOf(secret), []string{})
}
