package e2e

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// hostileNginx buffers each response, whatever that asks for, and cuts a connection that is idle for 3 s. It returns its URL.
func hostileNginx(t testing.TB, target string) string {
	address, dir := backing.FreeAddress(), t.TempDir()
	config := fmt.Sprintf(`daemon off; master_process off; pid %[1]s/pid; error_log stderr; events {}
http {
  access_log off; client_body_temp_path %[1]s/a; proxy_temp_path %[1]s/b; fastcgi_temp_path %[1]s/c; uwsgi_temp_path %[1]s/d; scgi_temp_path %[1]s/e;
  server {
    listen %[2]s; keepalive_timeout 1s;
    location / { proxy_pass %[3]s; proxy_buffering on; proxy_ignore_headers X-Accel-Buffering; proxy_read_timeout 3s; gzip on; gzip_types *; gzip_min_length 1; }
  }
}`, dir, address, target)
	equal(t, "writing its config", os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600), nil)
	cmd := exec.CommandContext(t.Context(), findNginx(t), "-e", "stderr", "-c", filepath.Join(dir, "nginx.conf"))
	cmd.Args = append(cmd.Args, nginxUser(t)...)
	equal(t, "starting nginx", cmd.Start(), nil)
	t.Cleanup(func() { _ = cmd.Wait() })
	awaitListening(t, address)
	return "http://" + address
}

func TestConnectCompletesLongCallsThroughAHostileProxyAndARestart(t *testing.T) {
	each(t, []string{"nginx " + legacy, "nginx " + modern, "direct " + legacy}, func(t *testing.T, name string) {
		way, version, _ := strings.Cut(name, " ")
		server, entry := remote(t, puppet.Options{Era: modern})
		d := configure(t, "redisUrl: %s\nmcpServers: {a: {%s}}", backing.StartRedis(t).URL, entry)
		d.address = backing.FreeAddress()
		url := d.launch().started().url
		if way == "nginx" {
			url = hostileNginx(t, url)
		}
		l := d.bridge(version, url+"/mcp", "GATEWAY_TOKEN="+d.token("ada")).greet()
		if version == modern {
			l.send(l.c.message("50", "subscriptions/listen", `"notifications":{"toolsListChanged":true}`))
			l.await("notifications/subscriptions/acknowledged")
		}

		l.startRun("7", puppet.Script{Steps: 3, StepMs: 100, SleepMs: 7000})
		l.await("notifications/progress")
		equal(t, "the call's outcome at its first progress", d.lastRecord("--method", "tools/call").Outcome, "running")
		r := l.response()
		r.ok()
		equal(t, "the other steps", r.steps(), upTo(2, 3))

		l.startRun("8", puppet.Script{Say: "long", Steps: 30, StepMs: 100})
		l.await("notifications/progress")
		d.signal(syscall.SIGTERM)
		<-d.exited
		l.startRun("9", puppet.Script{Say: "meanwhile"})
		d.launch()
		r = l.response()
		contains(t, r.ok(), `"text":"long"`)
		equal(t, "the steps across the restart", r.steps(), upTo(2, 30))
		contains(t, l.response().ok(), "meanwhile")

		l.startRun("10", puppet.Script{Say: "killed", Steps: 1, SleepMs: 600_000})
		l.await("notifications/progress")
		d.kill()
		d.launch()
		l.response().toolError("outcome unknown")
		for _, say := range []string{"long", "meanwhile", "killed"} {
			equal(t, "how often a call has run", count(server.Events(), "call "+say), 1)
		}
		lacks(t, l.log.String(), "session is lost")
		equal(t, "whether it polls", strings.Contains(l.log.String(), "long-polling"), way == "nginx")

		l.await("notifications/tools/list_changed")
		server.AddTool("new", 1)
		l.await("notifications/tools/list_changed")
		equal(t, "the acknowledgments", strings.Count(l.text.String(), "acknowledged"), map[string]int{modern: 1}[version])
	})
}

func TestConnectStartsANewSessionLikeTheLast(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Resources: []string{"memo:a"}})
	d := configure(t, "mcpServers: {a: {%s}}", entry)
	d.address = backing.FreeAddress()
	l := d.launch().started().dial("stdio", legacy, d.token("ada"))
	l.request("resources/subscribe", `"uri":"a+memo:a"`).ok()
	l.request("logging/setLevel", `"level":"error"`).ok()
	l.startRun("7", puppet.Script{Say: "once", Ask: oneQuestion.Ask})
	question := l.await("elicitation/create")
	d.kill()
	d.launch()
	contains(t, l.await("notifications/cancelled").Params, string(question.ID))
	l.response().fails(200, -32603, "outcome unknown")
	l.await("notifications/resources/updated")
	r := l.call("a__run", puppet.Script{Logs: []string{"info", "error"}, Say: "logged"})
	contains(t, r.report().Capabilities, "elicitation")
	equal(t, "the log lines", strings.Count(l.text.String(), "notifications/message"), 1)
	equal(t, "the calls", count(server.Events(), "call once"), 1)

	// What is under way at the end of the input is answered, and the session is ended.
	l.startRun("8", puppet.Script{SleepMs: 200})
	l.close()
	l.response().ok()
	l.ends()
	equal(t, "its exit", l.cmd.Wait(), nil)
	equal(t, "the session's end", d.outcomes("--method", "DELETE", "--outcome", "ok"), []string{"ok"})

	d.bridge(modern, "http://"+backing.FreeAddress(), "GATEWAY_TOKEN=x").call("a__run", "{}").fails(200, -31503, "connection refused")
	astray := d.bridge(modern, d.url+"/elsewhere", "GATEWAY_TOKEN=x")
	astray.call("a__run", "{}").fails(200, -31503, "not a gateway")
	astray.close()
	astray.ends()
	contains(t, fmt.Sprint(astray.cmd.Wait()), "exit status 1")
}

func TestConnectSendsAgainWhatMayNotHaveArrived(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	d := start(t, "mcpServers: {a: {%s}}", entry)
	var posts atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(d.url)))
	proxy.ModifyResponse = func(resp *http.Response) error {
		if resp.Request.Method == http.MethodPost && posts.Add(1)%3 != 0 {
			resp.StatusCode = http.StatusBadGateway
		}
		return nil
	}
	l := d.bridge(legacy, originIn(serveHTTP(t, proxy)), "GATEWAY_TOKEN="+d.token("ada")).greet()
	for _, say := range []string{"a", "b", "c"} {
		contains(t, l.call("a__run", puppet.Script{Say: say}).ok(), `"text":"`+say)
	}
	equal(t, "the calls", strings.Count(fmt.Sprint(server.Events()), "call "), 3)
}

func TestConnectSignsInThroughTheBrowser(t *testing.T) {
	t.Parallel()
	provider := startCompany(t)
	d := start(t, "profiles: {lean: {servers: [a]}}\n%s", oneServer(t)+provider.signIn("tokenTtl: 3s"))
	home := t.TempDir()
	opened := filepath.Join(home, "opened")
	for _, opener := range []string{"xdg-open", "open"} {
		equal(t, "writing "+opener, os.WriteFile(filepath.Join(home, opener), []byte("#!/bin/sh\necho \"$1\" | tee -a "+opened+"\n"), 0o700), nil)
	}
	d.env = append(d.env, "XDG_STATE_HOME="+home, "PATH="+home+":"+os.Getenv("PATH"))
	pages := func() []string {
		text, _ := os.ReadFile(opened)
		return strings.Fields(string(text))
	}
	first, second := d.bridge(modern, d.url+"/mcp/lean"), d.bridge(modern, d.url+"/mcp/lean")
	first.startRun("1", "{}")
	second.startRun("1", "{}")
	eventually(t, "a page", func() bool { return len(pages()) > 0 })
	b := openBrowser(t, "about:blank")
	b.do(chromedp.Navigate(pages()[0]))
	b.sees("Allow gateway connect?")
	b.leaveBy("Allow")
	b.logIn("ada", "You are signed in")
	first.response().ok()
	second.response().ok()

	// Each token expires during the call, and the two processes share the next.
	first.startRun("2", puppet.Script{Steps: 50, StepMs: 100})
	r := first.response()
	equal(t, "the steps", r.steps(), upTo(1, 50))
	second.call("a__run", "{}").ok()
	d.bridge(legacy, d.url+"/mcp/lean").greet().call("a__run", "{}").ok()
	equal(t, "how often the browser was opened", len(pages()), 1)
	equal(t, "refused refreshes", d.outcomes("--method", "oauth/refresh", "--outcome", "denied"), nil)
	record := d.lastRecord("--method", "tools/call")
	equal(t, "the caller", record.Subject+" "+record.Profile, "ada lean")

	files := must(filepath.Glob(filepath.Join(home, "mcp-gateway", "connect", "*.json")))
	equal(t, "the file's mode", must(os.Stat(files[0])).Mode(), 0o600)
	token := regexp.MustCompile(`"access":"(.*?)"`).FindStringSubmatch(string(must(os.ReadFile(files[0]))))[1]
	lacks(t, first.log.String()+second.log.String()+first.text.String(), token)
	d.mustRun("connect", "--sign-out", d.url+"/mcp/lean")
	equal(t, "the token after signing out", d.stranger(modern, token).to(d.url+"/mcp/lean").call("a__run", "{}").status, 401)
	equal(t, "the files after that", must(filepath.Glob(filepath.Join(home, "mcp-gateway", "connect", "*.json"))), nil)

	// Any client that signs in can name a transport's URL as its resource.
	challenge := d.plainly("", "GET /sse/lean", "", "Authorization", "").is(401).header.Get("WWW-Authenticate")
	contains(t, challenge, "/.well-known/oauth-protected-resource/sse/lean")
	d.plainly("", "GET /.well-known/oauth-protected-resource/sse/lean", "").is(200, `"resource":"`+d.url+`/sse/lean"`)
	a := d.newApp(loopbackRedirect)
	d.dial("sse/lean", modern, a.redeem(a.code("ada", "resource", d.url+"/sse/lean"), "resource", d.url+"/sse/lean").tokens().AccessToken)
}
