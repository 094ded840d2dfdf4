package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// browser is one tab of a Chromium of its own. Its test fails on any message in the browser's
// log, such as an exception or a breach of the content security policy, but for a refused request.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func findChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	backing.Missing(t, "this test needs Chromium, as from: apt-get install chromium")
	return ""
}

// oneBrowser keeps parallel tests from starting several at once.
var oneBrowser sync.Mutex

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(findChromium(t)), chromedp.WindowSize(1440, 1000), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("no-sandbox", os.Getuid() == 0),
	}
	for flag := range strings.FieldsSeq("headless disable-gpu disable-quic no-first-run disable-background-networking " +
		"disable-component-update disable-sync disable-dev-shm-usage no-proxy-server") {
		options = append(options, chromedp.Flag(flag, true))
	}
	options = append(options, chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	oneBrowser.Lock()
	t.Cleanup(oneBrowser.Unlock)
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var reading sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
		reading.Wait()
	})
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range messages {
			refused := m.Source == "network" && (strings.Contains(m.URL, "/api/") || strings.HasSuffix(m.URL, "/favicon.ico"))
			if err == nil && !refused && m.Type != chromedp.ConsoleDebug {
				t.Errorf("the browser logged: %v", m)
			}
		}
	})
	b := &browser{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// eval returns what a JavaScript expression gives, as text. Each %s in it is an argument as a literal.
func (b *browser) eval(expression string, args ...any) string {
	b.t.Helper()
	text, err := b.try(expression, args...)
	if err != nil {
		b.t.Fatalf("%v in %s", err, expression)
	}
	return text
}

func (b *browser) try(expression string, args ...any) (string, error) {
	for i, arg := range args {
		args[i] = puppet.JSON(arg)
	}
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	expression = "Promise.resolve(" + fmt.Sprintf(expression, args...) + ").then(String)"
	return chromedp.Run(ctx, chromedp.Evaluate[string](expression, chromedp.EvalAwaitPromise))
}

func (b *browser) until(what string, happened func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("waited in vain for %s on this page:\n%.5000s", what, b.eval("document.body.innerText"))
		}
	}
}

// front is the part of the page that a user can reach.
const front = `([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body)`

// sees waits for each text, and returns all that is shown.
func (b *browser) sees(texts ...string) (shown string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(text, func() bool {
			shown = b.eval(front + ".innerText")
			return strings.Contains(shown, text)
		})
	}
	return shown
}

// with waits for an element e whose text starts so, and runs a statement on it.
func (b *browser) with(selector, text, statement string, args ...any) {
	b.t.Helper()
	b.until(selector+" "+text, func() bool {
		return b.eval(`[...`+front+`.querySelectorAll(%s)]
			.filter(e => e.checkVisibility() && !e.disabled && e.textContent.startsWith(%s))
			.some(e => { `+statement+`; return true })`, append([]any{selector, text}, args...)...) == "true"
	})
}

func (b *browser) press(text string) {
	b.t.Helper()
	b.with("button, a, summary", text, "e.click()")
}

// leaveBy presses what leads to another document.
func (b *browser) leaveBy(text string) {
	b.t.Helper()
	b.with("button, a", text, "setTimeout(() => e.click(), 50)")
}

// confirm presses the button of a dialog, and waits for that dialog to close.
func (b *browser) confirm(text string) {
	b.t.Helper()
	b.with("dialog button", text, `(window.asked = e.closest("dialog")), e.click()`)
	b.until("the dialog to close", func() bool { return b.eval("asked.isConnected") == "false" })
}

// enter sets the field with this label.
func (b *browser) enter(label, value string) {
	b.t.Helper()
	b.with("label", label, `e.control.value = %s; for (const type of ["input", "change"]) e.control.dispatchEvent(new Event(type))`, value)
}

func (b *browser) signIn(token string) *browser {
	b.t.Helper()
	b.with("label", "Token or API key", "e.control.select()")
	b.enter("Token or API key", token)
	b.do(chromedp.KeyEvent("\r"))
	b.sees("Sign out")
	return b
}

// visit goes to another page of the console.
func (b *browser) visit(page string) {
	b.t.Helper()
	b.eval(`new Promise(done => { addEventListener("hashchange", done, {once: true}); location.hash = %s })`, "#/"+page)
}

// forget makes the browser another person's.
func (b *browser) forget() {
	b.t.Helper()
	must(chromedp.Call(b.ctx, network.ClearBrowserCookies, cdp.Empty{}))
}
