package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAFolderOfMarkdownIsSearchedAndFollowed(t *testing.T) {
	t.Parallel()
	repo, private := t.TempDir(), t.TempDir()
	put(t, private, "secret.md", "# Launch codes")
	put(t, repo, "current", "-> one",
		"one/docs/leave guide.md", "\ufeff---\r\ntitle: Time off\r\n---\r\n# Leave\r\n## Holidays\r\nYou get thirty days.\r\n```sh\r\n# not a heading\r\n```\r\n\r\nSick days\r\n---\r\nCall before nine.\r\n",
		"one/docs/hr/pay.md", "# Salaries\nHolidays are paid double.", "one/docs/.draft.md", "# Holidays", "one/docs/latin.md", "caf\xe9",
		"one/docs/out.md", "-> "+private+"/secret.md", "one/docs/loop", "-> .", "one/docs/long.md", strings.Repeat("Filler words here.\n\n", 5000)+"The zebra is last.",
		"one/prompts/team/review.md", "Review {{ file }} for {{who}}.", "one/prompts/bad.md", "---\narguments: 5\n---\n",
		"two/docs/hr/pay.md", "# Salaries\nBonuses come in March.", "two/prompts/new.md", "New")
	d := start(t, `roles:
  staff: {allow: [{servers: [kb]}], deny: [{servers: [kb], resources: ["kb:///hr/*"]}]}
  toolsOnly: {allow: [{servers: [kb], tools: ["*"]}]}
cache: [{servers: [kb], tools: [search], ttl: 1h, public: true}]
mcpServers: {kb: {knowledge: {folder: %s/current/docs, prompts: %[1]s/current/prompts}, refreshInterval: 50ms}}`, repo)
	admin, staff := d.connect(legacy, "ada"), d.connect(modern, "bo", "staff")
	search := func(c *client, query string) []string { return c.call("kb__search", args("query", query)).texts() }
	equal(t, "the resources", admin.list("resources"), []string{"kb+kb:///hr/pay.md", "kb+kb:///leave%20guide.md", "kb+kb:///long.md"})
	contains(t, d.output.String(), "skipped latin.md: line 1 is not UTF-8", "skipped bad.md: its front matter")
	equal(t, "the admin's sections", len(search(admin, "holiday")), 2)
	equal(t, "those of staff", search(staff, "holiday"), []string{"Source: kb:///leave%20guide.md, offset 24\nSection: Leave > Holidays\n\n# Leave\n## Holidays\nYou get thirty days.\n```sh\n# not a heading\n```"})
	contains(t, search(staff, "when to call if sick")[0], "Section: Leave > Sick days")
	contains(t, search(staff, "zebra")[0], "The zebra is last.")
	equal(t, "what is outside", search(admin, "launch codes"), []string{"No section has these words."})
	staff.call("kb__read", args("uri", "kb:///hr/pay.md")).toolError("there is no document")
	equal(t, "its outcome", d.lastRecord("--method", "tools/call").Outcome, "denied")
	d.connect(modern, "cy", "toolsOnly").call("kb__search", args("query", "holiday")).toolError("your roles allow none")
	contains(t, staff.call("kb__read", args("uri", "long.md")).texts()[1], "Truncated", "offset 50000")
	contains(t, staff.read("kb+kb:///leave%20guide.md").ok(), `"uri":"kb+kb:///leave%20guide.md"`, "thirty days")

	contains(t, staff.request("prompts/get", `"name":"kb__team_review","arguments":{"file":"{{who}}","who":"me"}`).ok(), `"text":"Review {{who}} for me."`)
	staff.request("prompts/get", `"name":"kb__team_review","arguments":{"file":"a"}`).fails(200, -32602, `"who" is missing`)

	// As git-sync does it.
	changes := d.connect(modern, "ada").listen("kb+kb:///hr/pay.md")
	put(t, repo, "current", "-> two")
	contains(t, changes.expect("notifications/resources/updated").Params, "kb+kb:///hr/pay.md")
	_ = os.RemoveAll(filepath.Join(repo, "one"))
	contains(t, search(admin, "bonus")[0], "March")
	equal(t, "the resources after the swap", admin.list("resources"), []string{"kb+kb:///hr/pay.md"})
	eventually(t, "the new prompt", func() bool { return slices.Equal(admin.list("prompts"), []string{"kb__new"}) })

	_ = os.Remove(filepath.Join(repo, "current"))
	d.awaitOutput("server is down")
	contains(t, search(admin, "bonus")[0], "March")
}

func TestASiteIsReadByItsLLMsTxt(t *testing.T) {
	t.Parallel()
	var strayed atomic.Int32
	var failing atomic.Bool
	other := serveAPI(t, func(http.ResponseWriter, *http.Request) { strayed.Add(1) })
	site := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		page, found := map[string]string{
			"/a/llms.txt": fmt.Sprintf("# A\n- [Setup](setup.md#top): how\n- [Prices](/a/prices)\n- [Gone](gone.md)\n- [Away](%s/x.md)\n", other), "/a/setup.md": "# Setup\nTurn the crank.",
			"/a/prices": "<!doctype html><title>Prices</title><p>A <b>walrus</b> costs ten.", "/a/llms-full.txt": "<!doctype html><p>The front page",
			"/b/llms.txt": "# B\n- [Never read](page.md)", "/b/llms-full.txt": "# One\nAn otter.\n# Two\nA heron.",
		}[r.URL.Path]
		if failing.Load() && r.URL.Path == "/a/setup.md" {
			w.WriteHeader(http.StatusBadGateway)
		} else if !found || r.Header.Get("X-Auth") != "let me in" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, page)
	})
	d := start(t, `mcpServers:
  a: {knowledge: {url: '%s/a/llms.txt'}, headers: &auth {X-Auth: let me in}, refreshInterval: 50ms}
  b: {knowledge: {url: '%[1]s/b'}, headers: *auth}
  c: {knowledge: {url: '%[1]s/c'}}`, site)
	c := d.connect(legacy, "ada")
	equal(t, "the resources", c.list("resources"), []string{"a+kb:///a/llms.txt", "a+kb:///a/prices", "a+kb:///a/setup.md", "b+kb:///b/llms-full.txt", "b+kb:///b/llms.txt"})
	contains(t, c.call("a__search", args("query", "walrus")).text(), "("+site+"/a/prices)", "A **walrus** costs ten.")
	contains(t, c.call("b__search", args("query", "heron")).text(), "Section: Two")
	contains(t, d.output.String(), "/a/gone.md: it answered HTTP 404", "1 links of llms.txt lead to other origins", "/c/llms.txt: it answered HTTP 404")
	equal(t, "the requests to the other origin", strayed.Load(), 0)
	failing.Store(true)
	d.awaitOutput("setup.md: it answered HTTP 502")
	contains(t, c.call("a__search", args("query", "crank")).text(), "Turn the crank.")
}

func TestTheKnowledgeExample(t *testing.T) {
	t.Parallel()
	session := example(t, "knowledge").launch().started()
	contains(t, callText(t, session.sdkClient(modern, session.token("me"), nil), "manual__search", args("query", "rotate the secret")), "kb:///proof.md")
	contains(t, session.connect(legacy, "me").request("prompts/get", `"name":"manual__how-to","arguments":{"task":"add a role"}`).ok(), "tell an operator how to add a role.")
}

func TestOddMarkdownCostsNoMoreThanItsSize(t *testing.T) {
	t.Parallel()
	d := configure(t, "mcpServers: {kb: {knowledge: {folder: in, prompts: in}}}")
	d.binary = plainBinary
	put(t, d.dir, "in/keys.md", "---\n"+strings.Repeat("a: 1\n", 6000)+"---\nwalrus", "in/quotes.md", strings.Repeat(">", 4<<20), "in/headings.md", strings.Repeat("# a\n", 1<<20),
		"in/typo.md", "---\narguments: [{name: a, requird: true}]\n---\n")
	c := d.launch().started().connect(legacy, "ada")
	contains(t, c.call("kb__search", args("query", "walrus")).text(), "kb:///keys.md")
	contains(t, d.output.String(), "skipped keys.md: its front matter", "skipped typo.md: its front matter")
	equal(t, "whether the gateway has stayed small", d.peakMiB() < 300, true)
}
