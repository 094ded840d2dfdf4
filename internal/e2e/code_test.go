package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func (c *client) script(code string) *response {
	c.t.Helper()
	return c.call("js__run", args("code", code))
}

func TestAScriptsCallsTakeTheOnePath(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		d := start(t, `roles:
  dev:
    allow: [{servers: [js, up]}, {servers: [notes], tools: [read]}, {servers: [notes], tools: [save], approval: user}]
    deny: [{servers: [up], tools: [run], when: "has(args.say) && args.say == 'forbidden'"}]
profiles: {narrow: {servers: [js]}}
mcpServers: {js: {code: {maxCalls: 40, maxBytes: 10KiB}}, notes: {memory: {}}, up: {%s}}`, upstream(t, "http "+version, puppet.Options{}))
		c := d.stranger(version, d.token("ada", "dev"))
		c.declare = everyCapability
		c.open()
		equal(t, "the output", c.script(`const r = await tools.up__run({n: 9007199254740993n});
			console.log("got", typeof r.Params.arguments.n);
			return [r.Params.arguments.n + 1n, await tools["notes__read"]()]`).texts(), []string{`[9007199254740994,"There is no such note."]`, "Log:\ngot bigint\n"})
		records := d.records("--method", "tools/call")
		for _, r := range records {
			equal(t, "the call and user of "+r.Name, []string{r.CallID, r.Subject, r.Outcome}, []string{records[0].CallID, "ada", "ok"})
			equal(t, "whether "+r.Name+" is the script's", strings.Contains(r.Reason, "through a script"), r.Server != "js")
		}
		equal(t, "the records", len(records), 3)

		c.script("\nawait tools.notes__delete({name: 'a'})").toolError("unknown tool", "(line 2)")
		c.script("await tools.up__run({say: 'forbidden'})").toolError("It had made 1 calls")
		equal(t, "the refusals", count(d.outcomes("--method", "tools/call"), "denied"), 2)
		equal(t, "a failure that is caught", c.script("try { await tools.notes__read({name: 'a'}) } catch (e) { return e.tool + ': ' + e.message }").text(), `notes__read: there is no note "a"`)
		c.script("tools.notes__read({name: 'a'}); return 1").toolError("nothing has awaited", "no note")
		c.script("return await tools.js__run({code: 'return 1'})").toolError("cannot run another")
		narrow := d.stranger(version, d.token("ada", "dev"))
		narrow.url += "/narrow"
		narrow.open().script("await tools.up__run({})").toolError("unknown tool")

		equal(t, "calls at once", c.script("return (await Promise.all(Array.from({length: 40}, (_, i) => tools.up__run({set: 'n' + i})))).map((r) => r.Params.arguments.set).at(-1)").text(), "n39")
		c.script("for (;;) try { await tools.notes__read() } catch {}").toolError("can make 40 calls (maxCalls)")
		c.script("for (;;) try { console.log('x'.repeat(100)) } catch {}").toolError("(maxBytes)")
		c.script("return 'x'.repeat(20000)").toolError("(maxBytes)")
		c.script("await new Promise(() => {})").toolError("nothing will settle")
		c.script("const f = () => f(); f()").toolError("too deeply")
		c.script("return (").toolError("SyntaxError")
		c.script(`Promise.reject({toString() { for (;;) console.log("x".repeat(1000)) }})`).toolError("(maxBytes)")
		c.script("let a = {}; for (let i = 0; i < 300; i++) a = {a}; await tools.up__run(a)").toolError("messageDepth")

		// What needs the user's word gets it, or does not run.
		save := args("code", "await tools.notes__save({name: 'a', text: 'b'}); return await tools.notes__read({name: 'a'})")
		c.converse("js__run", save, always(`{"action":"decline"}`)).toolError()
		equal(t, "the note", c.converse("js__run", save, always(`{"action":"accept","content":{"approve":true}}`)).text(), "b")
	})
}

func TestAScriptHasNothingButTools(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {js: {code: {}}}")
	c := d.connect(modern, "ada")
	equal(t, "the globals", c.script("return ['require', 'process', 'fetch', 'std', 'os', 'XMLHttpRequest', 'WebAssembly'].filter((name) => name in globalThis)").text(), "[]")
	c.script("await import('node:fs')").toolError()
	d.write("map.json", "hunter2")
	comment := "//# sourceMappingURL=file://" + filepath.Join(d.dir, "map.json")
	equal(t, "a script that names a source map", c.script("return eval(`1\n"+comment+"`)\n"+comment).text(), "1")
	c.script("globalThis.left = Object.prototype.left = 'secret'").ok()
	equal(t, "what the next finds", d.connect(modern, "bo").script("return typeof left + typeof ({}).left").text(), "undefinedundefined")
}

// meanwhile checks that another user's calls succeed while faults run.
func meanwhile(t *testing.T, sound func(), faults ...func()) {
	t.Helper()
	var running sync.WaitGroup
	for _, fault := range faults {
		running.Go(fault)
	}
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()
	for calls := 0; ; calls++ {
		select {
		case <-done:
			equal(t, "whether other calls went on", calls > 1, true)
			sound()
			return
		default:
			sound()
		}
	}
}

func TestARunawayScriptFailsAlone(t *testing.T) {
	t.Parallel()
	d := configure(t, "mcpServers: {js: {code: {cpuTime: 200ms}, concurrency: 4}, big: {code: {cpuTime: 1m, maxMemory: 32MiB}}}")
	d.binary = plainBinary
	ada, bo := d.launch().started().connect(legacy, "ada"), d.connect(modern, "bo")
	var faults []func()
	for _, code := range []string{"for (;;) {}", "for (;;) await 0", "/^(?=(a+)+$)/.test('a'.repeat(60) + 'b')", "7n ** 90000000n", "for (;;) try { for (;;) {} } finally { continue }"} {
		faults = append(faults, func() { ada.script(code).toolError("cpuTime") })
	}
	for _, code := range []string{"const a = []; for (;;) a.push('x'.repeat(1e6))", "new Uint8Array(2 ** 31).fill(1)", "let s = 'x'; for (;;) s = (s + s).toUpperCase()"} {
		faults = append(faults, func() { ada.call("big__run", args("code", code)).toolError("maxMemory") })
	}
	meanwhile(t, func() {
		equal(t, "the sum", bo.script("let n = 0; for (let i = 0; i < 1e4; i++) n += 2; return n").text(), "20000")
	}, faults...)
	ada.call("big__run", args("code", "const a = []; for (;;) a.push({})")).toolError("32 MiB of memory (maxMemory)")
}

func TestAScriptNeverTakesAPartForTheWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	put(t, dir, "a.json", "[0"+strings.Repeat(",1", 50_000)+"]\n", "b.txt", strings.Repeat("line\n", 200))
	site := serveAPI(t, echo)
	c := start(t, `rateLimits: {few: {servers: [web], rate: 2/hour}}
mcpServers: {js: {code: {}}, f: {files: {folders: {d: %s}}}, web: {web: {hosts: ["%s"]}}}`, dir, hostIn(site)).connect(modern, "ada")
	equal(t, "the length", c.script("return (await tools.f__read({path: 'd/a.json'})).length").text(), "50001")
	c.script("return await tools.f__search({query: 'line'})").toolError("not whole")
	equal(t, "the blocks", c.script("return (await tools.f__search.raw({query: 'line'})).content.length").text(), "2")
	equal(t, "the body alone", c.script("return (await tools.web__http_request({url: '"+site+"'})).Method").text(), "GET")
	c.script("for (;;) await tools.web__http_request({url: '" + site + "'})").toolError("rateLimits.few")
}

func TestTheCodeExample(t *testing.T) {
	t.Parallel()
	c := example(t, "code").launch().started().connect(modern, "me")
	equal(t, "the output", c.call("script__run", args("code", string(must(os.ReadFile(filepath.Join(repository, "examples/code/total.js")))))).text(), `{"items":2,"total":4350}`)
	equal(t, "the note", c.call("notes__read", args("name", "total")).text(), "4350 cents")
}
