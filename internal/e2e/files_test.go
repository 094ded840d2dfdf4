package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestFilesHaveNoWayOut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	put(t, dir, "secret.txt", "hunter2", "docs/a.txt", "One\r\nthe Needle\r\n", "docs/sub/b.csv", "\xff\xfen\x00e\x00e\x00d\x00l\x00e\x00", "docs/.env", "hunter2 needle",
		"docs/pic.png", "\x89PNG\r\n\x1a\n\x00", "docs/big.txt", strings.Repeat("é", 40_000), "docs/huge", strings.Repeat("x", 200_000),
		"docs/out", "-> ../secret.txt", "docs/root", "-> "+dir, "docs/in", "-> a.txt", "docs/env", "-> .env", "docs/sub/up", "-> ..", "work/out", "-> ../secret.txt", "work/dir", "-> ..", "work/run.sh", "old")
	_ = syscall.Mkfifo(filepath.Join(dir, "docs/pipe"), 0o600)
	_ = os.Chmod(filepath.Join(dir, "work/run.sh"), 0o750)
	d := start(t, "mcpServers: {f: {files: {folders: {docs: %s/docs, work: %[1]s/work}, writable: work, maxBytes: 100KiB}}, ro: {files: {folders: {work: %[1]s/work}}, timeout: 200ms}}", dir)
	c := d.connect(legacy, "ada")
	for _, path := range []string{
		"docs/../secret.txt", "../secret.txt", dir + "/secret.txt", "docs/" + dir + "/secret.txt", "docs/out", "docs/root/secret.txt", "docs/sub/up/../secret.txt", `docs/..\secret.txt`,
		"docs/.env", "docs/env", "docs/a.txt/", "docs/./a.txt", "docs//a.txt", "docs/sub/../a.txt", "docs/a.txt\x00", "docs/pipe", "work/out", "work/dir/secret.txt",
	} {
		for tool, more := range map[string][]any{"read": nil, "list": nil, "search": {"query", "hunter2"}, "write": {"text", "x"}} {
			r := c.call("f__"+tool, args(append(more, "path", path)...)).toolError()
			lacks(t, r.body, "unavailable", "no argument")
			if !strings.Contains(path, dir) {
				lacks(t, r.body, "hunter2", dir)
			}
		}
	}
	c.call("f__delete", args("path", "work/dir/secret.txt")).toolError("leads out of its folder")
	equal(t, "its outcome", d.lastRecord("--method", "tools/call").Outcome, "denied")
	c.call("f__write", args("path", "work/dir/new/x", "text", "x")).toolError()
	c.call("f__delete", args("path", "work")).toolError("may be written")
	c.call("f__delete", args("path", "docs/a.txt")).toolError("may be written")
	equal(t, "what is outside", []any{string(must(os.ReadFile(dir + "/secret.txt"))), len(must(os.ReadDir(dir)))}, []any{"hunter2", 3})
	lacks(t, strings.Join(c.list("tools"), " "), "ro__write", "ro__delete")

	var names []string
	for line := range strings.Lines(c.call("f__list", args("path", "docs", "recursive", true)).text()) {
		names = append(names, strings.Fields(line)[0])
	}
	equal(t, "the list", strings.Join(names, " "), "docs/a.txt docs/big.txt docs/huge docs/in docs/pic.png docs/sub/ docs/sub/b.csv docs/sub/up/")
	contains(t, c.call("f__search", args("query", "needle")).text(), "docs/a.txt:2: the Needle\ndocs/in:2: the Needle\ndocs/sub/b.csv:1: needle\n[2 files were not searched")
	equal(t, "a search by pattern", c.call("f__search", args("query", "N.*e$", "regex", true, "name", "a.*")).text(), "docs/a.txt:2: the Needle")
	contains(t, c.call("f__search", args("query", "needle", "limit", 1)).text(), "Truncated")
	contains(t, c.call("f__read", args("path", "docs/pic.png")).ok(), `"type":"image"`)
	c.call("f__read", args("path", "docs/huge")).toolError("maxBytes")
	first := c.call("f__read", args("path", "docs/big.txt", "length", 50_001)).texts()
	contains(t, first[1], "offset 50000")
	equal(t, "the two parts", first[0]+c.call("f__read", args("path", "docs/big.txt", "offset", 50_000)).text(), strings.Repeat("é", 40_000))

	c.call("f__write", args("path", "work/new/a.bin", "base64", "AP8=")).ok()
	c.call("f__write", args("path", "work/run.sh", "text", "")).ok()
	c.call("f__write", args("path", "work/run.sh")).toolError("must be in")
	equal(t, "the bytes", string(must(os.ReadFile(dir+"/work/new/a.bin"))), "\x00\xff")
	equal(t, "the mode", must(os.Stat(dir+"/work/run.sh")).Mode(), 0o750)
	c.call("f__write", args("path", "work/"+strings.Repeat("a/", 600)+"a", "text", "")).toolError("a path can have")
	c.call("f__write", args("path", "work/line", "text", strings.Repeat("a", 100_000))).ok()
	c.call("ro__search", args("query", strings.Repeat("[a-z]{1000}", 50)+"b", "regex", true)).toolError("timeout")
	c.call("f__delete", args("path", "work/new")).toolError("not empty")
	c.call("f__delete", args("path", "work/new/a.bin")).ok()
}

func TestTheFilesExample(t *testing.T) {
	t.Parallel()
	d := example(t, "files").launch().started()
	ada, bo := d.connect(legacy, "ada"), d.connect(modern, "bo")
	contains(t, bo.call("disk__read", args("path", "shared/prices.csv")).text(), "kettle,3900")
	ada.call("disk__write", args("path", "mine/a.txt", "text", "private")).ok()
	equal(t, "the file", ada.call("disk__read", args("path", "mine/a.txt")).text(), "private")
	bo.call("disk__read", args("path", "mine/a.txt")).toolError("there is no")
}

func TestACacheSharesNothingThatIsPrivate(t *testing.T) {
	t.Parallel()
	d := start(t, `cache: [{servers: ["*"], tools: [read], ttl: 1h, public: true}]
mcpServers: {f: {files: {folders: {mine: "${userDir}"}, writable: [mine]}}, m: {memory: {}, isolation: session}}`)
	ada, again, bo := d.connect(legacy, "ada"), d.connect(legacy, "ada"), d.connect(legacy, "bo")
	ada.call("f__write", args("path", "mine/a", "text", "private")).ok()
	ada.call("m__save", args("name", "a", "text", "private")).ok()
	ada.call("f__read", args("path", "mine/a")).ok()
	ada.call("m__read", args("name", "a")).ok()
	bo.call("f__read", args("path", "mine/a")).toolError("there is no")
	again.call("m__read", args("name", "a")).toolError("there is no")
}
