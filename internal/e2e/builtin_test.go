package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// plainBinary has no race detector, which would distort memory, and take minutes for what is large.
var plainBinary = builderIn("plain", module+"/cmd/gateway", &[]string{"-race=false"})

// texts returns those of a tool's result, which must be a success.
func (r *response) texts() (all []string) {
	r.t.Helper()
	for _, block := range decode[struct{ Content []struct{ Text string } }](r.t, r.ok()).Content {
		all = append(all, block.Text)
	}
	return all
}

func (r *response) text() string {
	r.t.Helper()
	return strings.Join(r.texts(), "\n")
}

// args returns arguments from names and values by turns.
func args(pairs ...any) string {
	var members []string
	for i := 0; i < len(pairs); i += 2 {
		members = append(members, fmt.Sprintf("%q:%s", pairs[i], puppet.JSON(pairs[i+1])))
	}
	return "{" + strings.Join(members, ",") + "}"
}

// put writes files from names and texts by turns, with their folders.
func put(t testing.TB, dir string, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(pairs[i+1], "-> "); err == nil && isLink {
			err = os.Symlink(target, path+".new")
		} else if err == nil {
			err = os.WriteFile(path+".new", []byte(pairs[i+1]), 0o644)
		}
		if err == nil {
			err = os.Rename(path+".new", path)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// example returns the daemon for a folder of examples/, not yet started.
func example(t testing.TB, name string, env ...string) *daemon {
	d := &daemon{t: t, dir: t.TempDir()}
	d.env = append(slices.Clone(env), "GATEWAY_CONFIG="+must(filepath.Abs(filepath.Join(repository, "examples", name, "gateway.yaml"))), "XDG_STATE_HOME="+d.dir)
	return d
}

func TestFaultsInABuiltInsConfigAreNamed(t *testing.T) {
	t.Parallel()
	d := configure(t, `mcpServers:
  two: {memory: {}, code: {}}
  mixed: {memory: {}, command: ls, headers: {a: b}}
  open: {memory: {}, isolation: shared}
  api: {openapi: {methods: [GET, TRACE]}, auth: {type: client-credentials, clientId: a, clientSecret: b}}
  db: {database: {url: "oracle://me:hunter2hunter2@host", queries: {query: {sql: x}, add: {sql: x, writes: true}}}}
  pg: {database: {url: "postgres://me:one@hunter2@host/db"}}
  kb: {knowledge: {}}
  all: {files: {folders: {all: .}}}
  users: {knowledge: {folder: data/users}}
  own: {database: {url: "sqlite:data/gateway.db"}}
  keys: {files: {folders: {keys: keys, up: "${userDir}/.."}, writable: [kyes]}}
  web: {web: {hosts: ["https://example.com/"], search: {engine: brave}}, headers: {a: "${file:keys/key}"}}
  wasm: {plugin: {module: a.wasm, folders: {/all: keys}, writable: [/all]}}`)
	put(t, d.dir, "keys/key", "a secret")
	_, stderr, code := d.run("check", "--offline")
	equal(t, "the exit code", code, 1)
	contains(t, stderr, "has both code and memory", "mixed.command: is not for a server of the kind memory", "mixed.headers: is not for", "is private, so",
		"openapi.spec: must be a path or a URL", `unknown method "TRACE"`, "openapi.baseUrl: must say where", "auth.tokenUrl: is needed",
		"database.url: must start with", "under the key password", "queries.query: needs another name", "add.writes: needs writes: true", "needs a folder, a url or prompts",
		"mcpServers.all: is given", "mcpServers.own: is given", "mcpServers.users: is given", "which overlaps dataDir", "which holds key, a file of the gateway's config", "folders.up: must be the path", `did you mean "keys"`,
		"must be a host with no scheme or path", "apiKey: is needed", "/all must be under ${userDir}")
	lacks(t, stderr, "hunter2")

	// A client's file has other meanings for these keys.
	d.write("client.json", `{"mcpServers": {"a": {"command": "ls", "memory": "512m", "mode": "x", "files": ["a"]}}}`)
	contains(t, d.mustRun("check", "--offline", "-c", "client.json", "--data-dir", t.TempDir()), "stdio")
}

func TestABuiltInHasPolicyLimitsAuditAndReloads(t *testing.T) {
	t.Parallel()
	const rules = `roles: {reader: {allow: [{servers: ["*"], readOnly: true}]}}
rateLimits: {few: {servers: [notes], tools: [delete], rate: 1/hour}}
`
	d := start(t, rules+"mcpServers: {notes: {memory: {}}}")
	reader, ada := d.connect(modern, "ada", "reader"), d.connect(legacy, "ada")
	equal(t, "the reader's tools", reader.list("tools"), []string{"notes__read"})
	reader.call("notes__save", args("name", "a", "text", "b")).fails(200, -32602, "unknown tool")
	ada.call("notes__save", args("name", "a", "text", "b")).ok()
	ada.call("notes__save", args("name", "a", "txet", "b")).toolError(`no argument \"txet\"`, `\"name\",\"text\"`)
	ada.call("notes__save", args("name", "a")).toolError(`\"text\" is missing`)
	ada.call("notes__save", args("name", "a", "text", 5)).toolError(`\"text\" does not fit`)
	ada.call("notes__delete", args("name", "other")).toolError("no note")
	ada.call("notes__delete", args("name", "a")).toolError("rateLimits.few")
	equal(t, "the outcomes", d.outcomes("--method", "tools/call"), []string{"denied", "ok", "tool_error", "tool_error", "tool_error", "tool_error", "limited"})
	contains(t, d.mustRun("check"), "notes   notes      memory     user")

	d.reconfigure(rules + "mcpServers: {notes: {memory: {maxNotes: 1}}}")
	equal(t, "the note", reader.call("notes__read", args("name", "a")).text(), "b")
	ada.call("notes__save", args("name", "b", "text", "c")).toolError("maxNotes")
}

func TestTheQuickStartServesSomethingWithoutNode(t *testing.T) {
	t.Parallel()
	d := example(t, ".", "PATH="+t.TempDir()).launch().started()
	_, body, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(repository, "README.md")))), "-d '")
	body, _, _ = strings.Cut(body, "'\n")
	c := d.stranger(legacy, d.token("me", "developer"))
	c.url = d.url + "/v1/tools/call"
	contains(t, c.post(body).body, "Source: kb:///")
}

func (d *daemon) peakMiB() (kib int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid))
	if err != nil {
		d.t.Skip("this needs Linux")
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib >> 10
}
