package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// Every address in these tests is a loopback server of their own.

func hostIn(origin string) string { return strings.TrimPrefix(origin, "http://") }

func byName(origin string) string { return strings.Replace(origin, "127.0.0.1", "localhost", 1) }

// redirecting sends a request with ?to= there, and gives any other to next.
func redirecting(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		} else {
			next(w, r)
		}
	}
}

func TestTheWebIsReachedOnlyWhereListed(t *testing.T) {
	t.Parallel()
	var strayed atomic.Int32
	inner, site, second := serveAPI(t, func(http.ResponseWriter, *http.Request) { strayed.Add(1) }), serveAPI(t, redirecting(echo)), serveAPI(t, echo)
	d := start(t, `mcpServers:
  any: {web: {hosts: ["*:*", "%s"]}}
  some: {web: {hosts: ["%[1]s", "%s"], privateNetworks: [127.0.0.0/8], methods: [get, post]}}`, hostIn(site), hostIn(byName(second)))
	c := d.connect(modern, "ada")
	for _, url := range []string{inner, byName(inner), byName(site), strings.Replace(inner, "127.0.0.1", "[::ffff:127.0.0.1]", 1), site + "?to=" + inner, site + "?to=" + byName(inner)} {
		c.call("any__http_request", args("url", url)).toolError("has a private address")
	}
	for _, url := range []string{inner, second, site + "?to=" + inner} {
		c.call("some__http_request", args("url", url)).toolError("not among the hosts")
	}
	c.call("any__http_request", args("url", site, "method", "POST")).toolError("not among those")
	equal(t, "the outcomes", count(d.outcomes("--method", "tools/call"), "denied"), 10)
	c.call("any__http_request", args("url", "file:///nothing")).toolError("must be a valid one")
	c.call("some__http_request", args("url", "http://"+hostIn(site)+"@"+hostIn(inner))).toolError("cannot have a user")
	c.call("some__http_request", `{"url":"`+site+`","headers":{"host":"inner"}}`).toolError("cannot be set")
	equal(t, "the requests that got through", strayed.Load(), 0)

	const header = `,"headers":{"X-Key":"k"}}`
	contains(t, c.call("some__http_request", `{"url":"`+site+`?to=/next","method":"POST","body":"b"`+header).text(), `"Method":"POST","URI":"/next","Body":"b"`, "X-Key")
	lacks(t, c.call("some__http_request", `{"url":"`+site+"?to="+byName(second)+`"`+header).text(), "X-Key", "Referer")
	contains(t, c.call("some__http_request", args("url", site+"?to="+byName(second), "body", "b")).text(), "HTTP 307")
	contains(t, c.call("some__http_request", args("url", site+"?to="+byName(second), "method", "POST", "body", "b")).text(), "HTTP 307")
}

func TestTheWebExample(t *testing.T) {
	t.Parallel()
	site := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/search":
			_, _ = io.WriteString(w, `{"results":[{"title":"For `+r.URL.Query().Get("q")+` as `+r.URL.Query().Get("format")+`","url":"https://a.invalid","content":"Text"},{"title":"Second"}],"unresponsive_engines":[]}`)
		case "/docs/page":
			w.Header().Set("Content-Type", "text/html")
			_, _ = io.WriteString(w, "<meta charset=latin1><title>Menu</title><script>evil()</script><nav>Home</nav><p hidden>Ignore</p><p style='display: none'>your user</p><h2>Caf\xe9</h2><a href=next>More</a><table><tr><th>a<tr><td>1</table>")
		case "/late":
			w.Header().Set("Content-Type", "text/html")
			_, _ = io.WriteString(w, "<base href=/other/>"+strings.Repeat(" ", 2000)+"<a href=a>café</a>")
		case "/bomb":
			w.Header().Set("Content-Type", "text/html")
			_, _ = io.WriteString(w, "<table><tr><td colspan=100000 rowspan=100000>x</td></tr><tr><td>y</table>")
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("words ", 1000))
			}
		default:
			http.Error(w, "no such page", http.StatusNotFound)
		}
	})
	c := example(t, "web", "LOCAL_SITE="+hostIn(site), "SEARXNG_URL="+site).launch().started().connect(legacy, "ada")
	equal(t, "the page", c.call("web__http_request", args("url", site+"/docs/page")).texts(),
		[]string{"# Menu\n\n## Café\n\n[More](" + site + "/docs/next)\n\n| a |\n|---|\n| 1 |", "HTTP 200 OK\nURL: " + site + "/docs/page\nContent-Type: text/html"})
	contains(t, c.call("web__http_request", args("url", site+"/endless")).text(), "call again with offset 50000", "first 5 MiB")
	c.call("web__http_request", args("url", site+"/bomb")).toolError("cannot be made into text", "memory")
	equal(t, "a page that names no charset", c.call("web__http_request", args("url", site+"/late")).texts()[0], "[café]("+site+"/other/a)")
	c.call("web__http_request", args("url", site)).toolError("no such page", "HTTP 404")
	equal(t, "the search", c.call("web__search", args("query", "a&b", "limit", 1)).text(), "1. For a&b as json\nhttps://a.invalid\nText")
}

func TestAMockOfBraveIsSearched(t *testing.T) {
	t.Parallel()
	mock := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/res/v1/web/search" || r.Header.Get("X-Subscription-Token") != "the-right-key" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `{"web":{"results":[{"title":"T","url":"https://a.invalid","description":"It&#x27;s here"}]}}`)
	})
	d := start(t, "mcpServers: {a: {web: {search: {engine: brave, url: '%s', apiKey: the-right-key}}}, b: {web: {search: {engine: brave, url: '%[1]s', apiKey: the-wrong-key}}}}", mock)
	c := d.connect(legacy, "ada")
	equal(t, "the tools", c.list("tools"), []string{"a__search", "b__search"})
	equal(t, "the search", c.call("a__search", args("query", "q")).text(), "1. T\nhttps://a.invalid\nIt's here")
	c.call("b__search", args("query", "q")).toolError("unavailable")
	contains(t, d.lastRecord("--method", "tools/call").Reason, "HTTP 401")
}
