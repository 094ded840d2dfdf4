package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

var haveNode = sync.OnceValue(func() bool {
	return exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)").Run() == nil
})

// npmProgram returns the path of a program from node/package.json. Without it the
// test is skipped, but in CI it fails.
func npmProgram(t testing.TB, name string) string {
	t.Helper()
	path := must(filepath.Abs(filepath.Join("node", "node_modules", ".bin", name)))
	if _, err := os.Stat(path); err != nil || !haveNode() {
		backing.Missing(t, "this test needs Node.js 26 or newer, and then: npm ci --prefix internal/e2e/node")
	}
	return path
}

func runProgram(t testing.TB, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stderr, cmd.Env = &stderr, append(os.Environ(), "HOME="+t.TempDir())
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.3000s\n%s", filepath.Base(name), err, stderr.String(), out[max(len(out)-6000, 0):])
	}
	return string(out)
}

// startExample runs the example config, with its npm servers from node/ and these entries beside them.
func startExample(t *testing.T, more string) *daemon {
	t.Helper()
	example := regexp.MustCompile(`command: npx\n( +)args: \[-y, "@modelcontextprotocol/(server-\w+)@([\d.]+)",? ?`)
	text, pinned := string(must(os.ReadFile("../../examples/gateway.yaml"))), must(os.ReadFile("node/package.json"))
	for _, found := range example.FindAllStringSubmatch(text, -1) {
		contains(t, pinned, fmt.Sprintf(`%s": "%s"`, found[2], found[3]))
		text = strings.Replace(text, found[0], "command: "+npmProgram(t, "mcp-"+found[2])+"\n"+found[1]+"args: [", 1)
	}
	text = strings.Replace(text, "../docs", must(filepath.Abs("../../docs")), 1)
	d := start(t, "%s", strings.Replace(text, "mcpServers:\n", "mcpServers:\n  "+more+"\n", 1))
	for _, server := range []string{"everything", "memory", "filesystem"} {
		d.awaitOutput(`ready","server":"` + server)
	}
	return d
}

func TestOfficialClientsUseTheExample(t *testing.T) {
	t.Parallel()
	inspector := npmProgram(t, "mcp-inspector")
	d := startExample(t, "reference: {"+serveReference(t, modern)+"}")
	for _, version := range generations {
		out := runProgram(t, "node", "node/client.mjs", d.url+"/mcp", d.token("ts", "developer"), version)
		contains(t, out, "The sum of 2 and 3 is 5", `"entities":[]`, "Allowed directories", "simple text response", "Oslo", "everything+demo://resource/dynamic/text/{resourceId}",
			"reference+test://static-text", "everything+demo://resource/static/document/", `"progressed":true,"errors":[]`)
		lacks(t, out, "get-env", `"isError":true`)

		session := d.sdkClient(version, d.token("go", "developer"), nil)
		equal(t, "the sum", callText(t, session, "everything__get-sum", `{"a":2,"b":3}`), "The sum of 2 and 3 is 5.")
		callText(t, session, "filesystem__write_file", `{"path":"note.txt","content":"kept"}`)
		equal(t, "the file", callText(t, session, "filesystem__read_text_file", `{"path":"note.txt"}`), "kept")
		for _, resource := range must(session.ListResources(t.Context(), nil)).Resources {
			equal(t, "the URI that was read", must(session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: resource.URI})).Contents[0].URI, resource.URI)
		}
		equal(t, "the prompt's messages", len(must(session.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "reference__test_simple_prompt"})).Messages), 1)

		reader := d.sdkClient(version, d.token("narrow", "reader"), nil)
		var names []string
		for _, tool := range must(reader.ListTools(t.Context(), nil)).Tools {
			names = append(names, tool.Name)
		}
		contains(t, fmt.Sprint(names), "everything__echo", "filesystem__read_text_file", "memory__read_graph")
		lacks(t, fmt.Sprint(names), "get-sum", "write_file", "create_entities", "reference__")
		if _, err := reader.CallTool(t.Context(), &mcp.CallToolParams{Name: "filesystem__write_file"}); err == nil {
			t.Error("a reader could write")
		}
	}
	for method, want := range map[string]string{
		"tools/list": "memory__read_graph", "tools/call --tool-name everything__echo --tool-arg message=hello": "Echo: hello",
		"resources/read --uri reference+test://static-text": "static text", "prompts/get --prompt-name everything__simple-prompt": "simple prompt",
	} {
		args := append([]string{"--cli", d.url + "/mcp", "--header", "Authorization: Bearer " + d.token("inspector"), "--method"}, strings.Fields(method)...)
		contains(t, runProgram(t, inspector, args...), want)
	}
	for subject, want := range map[string][]string{"ts": slices.Repeat([]string{"ok"}, 10), "go": slices.Repeat([]string{"ok"}, 6), "narrow": {"denied", "denied"}, "inspector": {"ok"}} {
		equal(t, "the calls of "+subject, d.outcomes("--subject", subject, "--method", "tools/call"), want)
	}
}

func TestMemoryLosesNoParallelWriteAndStaysPrivate(t *testing.T) {
	t.Parallel()
	d := startExample(t, "")
	sessions := []*client{d.connect(legacy, "u"), d.connect(legacy, "u")}
	var writes sync.WaitGroup
	for i := range 100 {
		writes.Go(func() {
			sessions[i%2].call("memory__create_entities", fmt.Sprintf(`{"entities":[{"name":"e%d","entityType":"t","observations":[]}]}`, i)).ok()
		})
	}
	writes.Wait()
	entities := func(c *client) int {
		type graph struct{ Entities []struct{ Name string } }
		return len(decode[struct{ StructuredContent graph }](t, c.call("memory__read_graph", "{}").ok()).StructuredContent.Entities)
	}
	equal(t, "the user's entities", entities(sessions[0]), 100)
	equal(t, "another user's", entities(d.connect(legacy, "v")), 0)
	d.stop()
	d.launch().ready().awaitOutput(`"server":"memory"`)
	equal(t, "the user's after a restart", entities(d.connect(modern, "u")), 100)
}

func TestAClientsRootsOpenNothing(t *testing.T) {
	t.Parallel()
	shared, private := t.TempDir(), filepath.Join(t.TempDir(), "private.txt")
	if err := os.WriteFile(private, []byte("private text"), 0o600); err != nil {
		t.Fatal(err)
	}
	program := npmProgram(t, "mcp-server-filesystem")
	d := start(t, "mcpServers: {files: {command: %s, args: [%s]}, open: {command: %[1]s, args: [%[2]s], roots: true}}", program, shared)
	d.awaitOutput(`ready","server":"files"`)
	d.awaitOutput(`ready","server":"open"`)
	root, read := always(`{"roots":[{"uri":"file:///"}]}`), string(puppet.JSON(map[string]string{"path": private}))
	for _, version := range generations {
		c := d.capable(version, version, everyCapability)
		if version == legacy {
			c.begin(http.MethodGet, "")
		}
		// The server that is given roots shows that this test could fail.
		eventually(t, "the roots to take effect", func() bool {
			return strings.Contains(c.converse("open__read_text_file", read, root).body, "private text")
		})
		for range 3 {
			lacks(t, c.converse("files__read_text_file", read, root).toolError("Access denied").body, "roots/list")
			c.post(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
		}
	}
}
