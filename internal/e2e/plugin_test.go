package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func buildModule(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "module.wasm")
	cmd := exec.Command("go", "build", "-race=false", "-buildmode=c-shared", "-o", path, pkg)
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return path
}

func TestThePluginExample(t *testing.T) {
	t.Parallel()
	d := example(t, "plugin", "MODULE="+buildModule(t, module+"/examples/plugin"))
	d.binary = plainBinary
	c := d.launch().started().connect(modern, "me")
	equal(t, "the count", c.call("words__count", args("text", "the cat and the hat")).text(), "2 words")
	c.call("words__count", "{}").toolError("must be a string")
}

func TestAPluginGetsOnlyWhatIsListed(t *testing.T) {
	t.Parallel()
	var strayed atomic.Int32
	inner := serveAPI(t, func(http.ResponseWriter, *http.Request) { strayed.Add(1) })
	site := serveAPI(t, redirecting(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "a page") }))
	dir, path := t.TempDir(), buildModule(t, "./testdata/plugin")
	put(t, dir, "secret", "hunter2", "data/a", "shared text", "data/out", "-> ../secret", "junk.wasm", "not a module")
	d := configure(t, `mcpServers:
  p:
    plugin:
      module: %s
      hosts: ["%s", "localhost:*"]
      folders: {/data: %s/data, /mine: "${userDir}/p"}
      writable: [/mine]
      config: {setting: given, apiKey: the-plugins-key}
      maxMemory: 64MiB
    timeout: 8s
  pinned: {plugin: {module: %[1]s, sha256: %[4]s}}
  junk: {plugin: {module: %[3]s/junk.wasm}}`, path, hostIn(site), dir, strings.Repeat("a", 64))
	d.binary = plainBinary
	ada, bo := d.launch().started().connect(legacy, "ada"), d.connect(modern, "bo")
	do := func(c *client, what, with string) *response { return c.call("p__do", args("what", what, "with", with)) }
	contains(t, d.output.String(), "which is not that in the config", "not a module that can be run")

	do(ada, "state", "").ok()
	equal(t, "what a later call finds", do(bo, "state", "").text(), "bo 1 [] [] given")
	equal(t, "the page", do(ada, "get", site+"?to=/next").text(), "a page")
	do(ada, "get", inner).toolError("not among the hosts")
	do(ada, "get", site+"?to="+inner).toolError("not among the hosts")
	do(ada, "get", byName(inner)).toolError("private address")
	equal(t, "the requests that got through", strayed.Load(), 0)

	equal(t, "a listed file", do(ada, "read", "/data/a").text(), "shared text<nil>")
	equal(t, "writing one's own", do(ada, "write", "/mine/a").text(), "<nil>")
	equal(t, "reading it", do(ada, "read", "/mine/a").text(), "ada<nil>")
	contains(t, do(bo, "read", "/mine/a").text(), "No such file")
	put(t, filepath.Dir(must(filepath.Glob(d.dir + "/data/users/*/p/a"))[0]), "out", "-> "+dir)
	for i := range 10 { // more links than an os.Root follows
		put(t, filepath.Dir(must(filepath.Glob(d.dir + "/data/users/*/p/a"))[0]), fmt.Sprint("l", i), "-> "+strings.Replace(fmt.Sprint("l", i+1), "l10", "out", 1))
	}
	for _, attempt := range [][2]string{
		{"read", dir + "/secret"}, {"read", "/data/../secret"}, {"read", "/data/out"}, {"read", "/mine/out/secret"}, {"read", "/mine/l0/secret"},
		{"write", "/mine/out/new"}, {"write", "/data/a"}, {"write", "/data/new"}, {"link", "/mine/link"},
	} {
		lacks(t, do(ada, attempt[0], attempt[1]).text(), "hunter2", "<nil>")
	}

	lacks(t, do(ada, "fail", "with the-plugins-key").toolError("with ").body, "the-plugins-key")
	do(ada, "panic", "oh no").toolError("crashed", "oh no")
	do(ada, "raw", "{").toolError("not a JSON object")
	lacks(t, do(bo, "raw", `{"content":[],"resultType":"input_required"}`).ok(), "input_required")
	meanwhile(t, func() { do(bo, "state", "").ok() },
		func() { do(ada, "loop", "").toolError("timeout of 8s") }, func() { do(ada, "recurse", "").toolError("timeout of 8s") }, func() { do(ada, "allocate", "").toolError("64 MiB of memory") })
}
