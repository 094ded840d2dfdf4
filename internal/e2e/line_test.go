package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"

	"github.com/coder/websocket"
)

// lines names the transports on which all of a session's messages come in one order.
var lines = []string{"sse", "ws", "poll", "stdio"}

// line is a client on one of those, by hand.
type line struct {
	*stream
	c    *client                     // whose URL messages are posted to, if they are
	send func(text string) *response // returns nil unless it is refused over HTTP
	cmd  *exec.Cmd
	log  *output
	ws   *websocket.Conn
	// closed is why the WebSocket has ended.
	closed error
}

func (c *client) to(url string) *client {
	other := *c
	other.url = url
	return &other
}

// dial connects, and greets if the client is a legacy one. transport may go on with a profile and a query.
func (d *daemon) dial(transport, version, token string) *line {
	d.t.Helper()
	c := d.stranger(version, token).with("Mcp-Protocol-Version", "", "Mcp-Method", "", "Mcp-Name", "").to(d.url + "/" + transport)
	c.declare = everyCapability
	l := &line{c: c, stream: &stream{t: d.t, events: make(chan event, 100_000)}}
	l.send = func(text string) *response {
		if r := l.c.post(text); r.status != http.StatusAccepted {
			return r
		}
		return nil
	}
	switch kind := regexp.MustCompile(`^\w+`).FindString(transport); kind {
	case "sse":
		l.stream = c.begin(http.MethodGet, "")
		endpoint := regexp.MustCompile(`event: endpoint\ndata: (.*)\n`)
		eventually(d.t, "an endpoint", func() bool { return endpoint.MatchString(l.text.String()) })
		l.c = c.to(d.url + endpoint.FindStringSubmatch(l.text.String())[1])
	case "poll":
		c.session = c.post("").header.Get("Mcp-Session-Id")
		go l.poll()
	case "ws":
		l.openSocket()
	default:
		l.start(d, d.url+"/mcp"+strings.TrimPrefix(transport, kind), "GATEWAY_TOKEN="+token)
	}
	return l.greet()
}

func (l *line) greet() *line {
	l.t.Helper()
	if l.c.version != modern {
		l.request("initialize", fmt.Sprintf(`"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":"e2e","version":"1"}`, l.c.version, l.c.declare)).ok()
		l.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	return l
}

func (l *line) take(text []byte) {
	_, _ = l.text.Write(append(text[:min(len(text), 2000):min(len(text), 2000)], '\n'))
	var e event
	if json.Unmarshal(text, &e.Message) != nil {
		e.JSONRPC, e.Result = "a batch", text
	}
	l.events <- e
}

type pollAnswer struct {
	Messages []json.RawMessage
	Next     int
}

// pollAt makes one poll.
func (c *client) pollAt(query string) (*response, pollAnswer) {
	c.t.Helper()
	r := c.to(c.url+"?"+query).begin(http.MethodGet, "").rest()
	return r, decode[pollAnswer](c.t, []byte(r.body))
}

func (l *line) poll() {
	defer close(l.events)
	url := l.c.url + "?"
	if strings.Contains(l.c.url, "?") {
		url = l.c.url + "&"
	}
	for got := (pollAnswer{}); ; {
		resp, err := httpClient.Do(l.c.to(fmt.Sprint(url, "seq=", got.Next)).newRequest(l.t.Context(), http.MethodGet, ""))
		if err != nil {
			return
		}
		got.Messages = nil
		err = json.NewDecoder(resp.Body).Decode(&got)
		if _ = resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
			return
		}
		for _, m := range got.Messages {
			l.take(m)
		}
	}
}

func (l *line) openSocket() {
	l.ws, _, l.closed = websocket.Dial(l.t.Context(), l.c.url, &websocket.DialOptions{Subprotocols: []string{"mcp"}, HTTPHeader: http.Header{"Authorization": {"Bearer " + l.c.token}}})
	if l.closed != nil {
		l.t.Fatal(l.closed)
	}
	l.ws.SetReadLimit(-1)
	l.send = func(text string) *response {
		_ = l.ws.Write(l.t.Context(), websocket.MessageText, []byte(text))
		return nil
	}
	go func() {
		defer close(l.events)
		for {
			var text []byte
			if _, text, l.closed = l.ws.Read(l.t.Context()); l.closed != nil {
				return
			}
			l.take(text)
		}
	}()
}

// start runs gateway connect.
func (l *line) start(d *daemon, url string, env ...string) {
	l.cmd, l.log = d.command(context.Background(), "connect", url), new(output)
	l.cmd.Env, l.cmd.Stderr = append(l.cmd.Env, env...), l.log
	in, out := must(l.cmd.StdinPipe()), bufio.NewScanner(must(l.cmd.StdoutPipe()))
	equal(l.t, "starting gateway connect", l.cmd.Start(), nil)
	l.close = func() { _ = in.Close() }
	l.send = func(text string) *response {
		fmt.Fprintln(in, text)
		return nil
	}
	go func() {
		defer close(l.events)
		for out.Buffer(nil, 64<<20); out.Scan(); {
			l.take([]byte(out.Text()))
		}
	}()
	l.t.Cleanup(func() {
		_, _ = l.cmd.Process.Kill(), l.cmd.Wait()
		if lacks(l.t, l.log.String(), "DATA RACE", "panic"); l.t.Failed() {
			l.t.Logf("the output of gateway connect:\n%.5000s", l.log.String())
		}
	})
}

// bridge runs gateway connect, and does not greet.
func (d *daemon) bridge(version, url string, env ...string) *line {
	l := &line{c: d.stranger(version, ""), stream: &stream{t: d.t, events: make(chan event, 100_000)}}
	l.c.declare = everyCapability
	l.start(d, url, env...)
	return l
}

// response reads up to the next one.
func (l *line) response() *response {
	l.t.Helper()
	r := &response{t: l.t, status: http.StatusOK}
	for {
		switch e, open := l.next(); {
		case !open:
			l.t.Fatalf("the connection has ended (%v) after %.2000s", l.closed, l.text.String())
		case e.Method != "":
			r.before = append(r.before, e)
		case e.JSONRPC != "":
			r.Message, r.body = e.Message, string(e.Result)+string(e.Error)
			return r
		}
	}
}

// exchange sends a message, and returns its refusal or else the next response.
func (l *line) exchange(text string) *response {
	l.t.Helper()
	if refused := l.send(text); refused != nil {
		return refused
	}
	return l.response()
}

func (l *line) request(method, params string) *response {
	l.t.Helper()
	return l.exchange(l.c.message("", method, params))
}

func (l *line) call(tool string, arguments any) *response {
	l.t.Helper()
	return l.request("tools/call", toolParams(tool, arguments))
}

// startRun sends a call of a__run whose id and progress token are both id.
func (l *line) startRun(id string, arguments any) {
	l.t.Helper()
	if refused := l.send(l.c.message(id, "tools/call", toolParams("a__run", arguments), `"progressToken":`+id)); refused != nil {
		l.t.Fatalf("HTTP %d %s", refused.status, refused.body)
	}
}

// await skips messages up to one with this method.
func (l *line) await(method string) event {
	l.t.Helper()
	for {
		if e, open := l.next(); !open || e.Method == method && e.JSONRPC != "" {
			equal(l.t, "whether the connection lasts until "+method, open, true)
			return e
		}
	}
}

// ends reads to the connection's end.
func (l *line) ends() {
	for open := true; open; {
		_, open = l.next()
	}
}

// steps returns the numbers in the progress before a response.
func (r *response) steps() (all []int) {
	for _, e := range r.before {
		if e.Method == "notifications/progress" {
			all = append(all, decode[struct{ Progress int }](r.t, e.Params).Progress)
		}
	}
	return all
}

func upTo(first, last int) (all []int) {
	for n := first; n <= last; n++ {
		all = append(all, n)
	}
	return all
}
