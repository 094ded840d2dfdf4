package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// client speaks MCP by hand, so that tests see every byte and can send wrong ones.
type client struct {
	t                                     testing.TB
	url, token, version, session, declare string
	logLevel                              string
	header                                http.Header // replaces the usual ones; an empty value removes one
	lastID                                *atomic.Int64
}

var httpClient = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 100},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// stranger returns a client that has not connected.
func (d *daemon) stranger(version, token string) *client {
	return &client{t: d.t, url: d.url + "/mcp", token: token, version: version, declare: "{}", lastID: new(atomic.Int64)}
}

// connect returns a client for a user, who is an admin unless roles says otherwise.
func (d *daemon) connect(version, subject string, roles ...string) *client {
	d.t.Helper()
	return d.stranger(version, d.token(subject, roles...)).open()
}

const everyCapability = `{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{"listChanged":true}}`

// capable returns an admin's client that declares capabilities.
func (d *daemon) capable(version, subject, capabilities string) *client {
	d.t.Helper()
	c := d.stranger(version, d.token(subject))
	c.declare = capabilities
	return c.open()
}

func (c *client) initialize() *response {
	c.t.Helper()
	return c.request("initialize", fmt.Sprintf(`"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":"e2e","version":"1"}`, c.version, c.declare))
}

func (c *client) open() *client {
	c.t.Helper()
	if c.version != modern {
		r := c.initialize()
		if c.session = r.header.Get("Mcp-Session-Id"); c.session == "" {
			c.t.Fatalf("no session: %d %s", r.status, r.body)
		}
		c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	return c
}

// with returns a copy of the client that sends these headers: name, value, name, ...
func (c *client) with(headers ...string) *client {
	other := *c
	other.header = http.Header{}
	maps.Copy(other.header, c.header)
	for i := 0; i < len(headers); i += 2 {
		other.header.Set(headers[i], headers[i+1])
	}
	return &other
}

func (c *client) as(token string) *client { return c.with("Authorization", "Bearer "+token) }

func joinMembers(members ...string) string {
	return strings.Join(strings.FieldsFunc(strings.Join(members, "\x00"), func(r rune) bool { return r == 0 }), ",")
}

// message returns a request. params and meta are members, without their braces.
func (c *client) message(id, method, params string, meta ...string) string {
	if c.version == modern {
		meta = append(meta, `"io.modelcontextprotocol/protocolVersion":"`+modern+`"`, `"io.modelcontextprotocol/clientCapabilities":`+c.declare,
			`"io.modelcontextprotocol/clientInfo":{"name":"e2e","version":"1"}`)
		if c.logLevel != "" {
			meta = append(meta, `"io.modelcontextprotocol/logLevel":"`+c.logLevel+`"`)
		}
	}
	if meta != nil {
		params = joinMembers(params, `"_meta":{`+joinMembers(meta...)+`}`)
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%s,"params":{%s}}`, cmp.Or(id, strconv.FormatInt(c.lastID.Add(1), 10)), puppet.JSON(method), params)
}

func (c *client) newRequest(ctx context.Context, verb, body string) *http.Request {
	req := must(http.NewRequestWithContext(ctx, verb, c.url, strings.NewReader(body)))
	usual := map[string]string{
		"Content-Type": "application/json", "Accept": "application/json, text/event-stream", "Mcp-Session-Id": c.session, "Mcp-Protocol-Version": c.version,
	}
	if c.token != "" {
		usual["Authorization"] = "Bearer " + c.token
	}
	if c.version == modern {
		var m struct {
			Method string
			Params struct{ Name, URI, TaskID string }
		}
		_ = json.Unmarshal([]byte(body), &m)
		usual["Mcp-Method"], usual["Mcp-Name"] = m.Method, cmp.Or(m.Params.Name, m.Params.URI, m.Params.TaskID)
		if name := usual["Mcp-Name"]; strconv.QuoteToASCII(name) != `"`+name+`"` {
			usual["Mcp-Name"] = "=?base64?" + base64.StdEncoding.EncodeToString([]byte(name)) + "?="
		}
	}
	for name := range c.header {
		usual[name] = c.header.Get(name)
	}
	for name, value := range usual {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	req.Host = cmp.Or(usual["Host"], req.Host)
	return req
}

// event is one message, with its event id if it had one.
type event struct {
	puppet.Message
	eventID string
}

// stream is a response that is being read.
type stream struct {
	t      testing.TB
	status int
	header http.Header
	events chan event
	text   output
	close  func()
}

func (c *client) begin(verb, body string) *stream {
	c.t.Helper()
	s, err := c.try(c.t.Context(), verb, body)
	if err != nil {
		c.t.Fatal(err)
	}
	return s
}

func (c *client) try(ctx context.Context, verb, body string) (*stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	resp, err := httpClient.Do(c.newRequest(ctx, verb, body))
	if err != nil {
		cancel()
		return nil, err
	}
	s := &stream{t: c.t, status: resp.StatusCode, header: resp.Header, events: make(chan event, 10_000), close: cancel}
	go func() {
		defer close(s.events)
		defer resp.Body.Close()
		s.read(io.TeeReader(resp.Body, &s.text))
	}()
	return s, nil
}

func (s *stream) read(body io.Reader) {
	var e event
	if s.header.Get("Content-Type") != "text/event-stream" {
		if text, _ := io.ReadAll(body); json.Unmarshal(text, &e.Message) == nil {
			s.events <- e
		}
		return
	}
	lines := bufio.NewScanner(body)
	for lines.Buffer(nil, 64<<20); lines.Scan(); {
		if id, ok := strings.CutPrefix(lines.Text(), "id: "); ok {
			e.eventID = id
		} else if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok {
			if len(data) == 0 || json.Unmarshal(data, &e.Message) == nil {
				s.events <- e
			}
			e = event{}
		}
	}
}

// next returns the next event, a first one with only an id included.
func (s *stream) next() (event, bool) {
	s.t.Helper()
	select {
	case e, open := <-s.events:
		return e, open
	case <-time.After(patience):
		s.t.Fatalf("the stream stays silent after %.2000s", s.text.String())
		return event{}, false
	}
}

// expect returns the next message, which must have this method; a response has none.
func (s *stream) expect(method string) event {
	s.t.Helper()
	for {
		e, open := s.next()
		if e.JSONRPC == "" && open {
			continue
		}
		if !open || e.Method != method {
			s.t.Fatalf("expected %q next, in HTTP %d %.3000s", method, s.status, s.text.String())
		}
		return e
	}
}

// response is a whole one.
type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
	before []event // the messages ahead of the response
	puppet.Message
}

// rest reads the stream to its end.
func (s *stream) rest() *response {
	s.t.Helper()
	defer s.close()
	r := &response{t: s.t, status: s.status, header: s.header}
	for e, open := s.next(); open; e, open = s.next() {
		if e.Method != "" {
			r.before = append(r.before, e)
		} else if e.JSONRPC != "" {
			r.Message = e.Message
		}
	}
	r.body = s.text.String()
	return r
}

func (c *client) post(body string) *response {
	c.t.Helper()
	return c.begin(http.MethodPost, body).rest()
}

func (c *client) request(method, params string, meta ...string) *response {
	c.t.Helper()
	return c.post(c.message("", method, params, meta...))
}

// toolParams takes a script, or arguments as JSON text.
func toolParams(tool string, arguments any) string {
	text, isText := arguments.(string)
	if !isText {
		text = string(puppet.JSON(arguments))
	}
	return fmt.Sprintf(`"name":%s,"arguments":%s`, puppet.JSON(tool), text)
}

func (c *client) call(tool string, arguments any, meta ...string) *response {
	c.t.Helper()
	return c.request("tools/call", toolParams(tool, arguments), meta...)
}

// startCall returns once the call's response has begun. Its id and progress token are both id.
func (c *client) startCall(id, tool string, arguments any) *stream {
	c.t.Helper()
	return c.begin(http.MethodPost, c.message(id, "tools/call", toolParams(tool, arguments), `"progressToken":`+id))
}

func (c *client) read(uri string) *response {
	c.t.Helper()
	return c.request("resources/read", `"uri":`+string(puppet.JSON(uri)))
}

func (c *client) answer(id json.RawMessage, result string) {
	c.t.Helper()
	equal(c.t, "the status of an answer", c.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)).status, http.StatusAccepted)
}

// listen opens the stream for changes to tools and to these resources.
func (c *client) listen(uris ...string) *stream {
	c.t.Helper()
	if c.version == modern {
		filter := fmt.Sprintf(`"notifications":{"toolsListChanged":true,"resourceSubscriptions":%s}`, puppet.JSON(append([]string{}, uris...)))
		s := c.begin(http.MethodPost, c.message("", "subscriptions/listen", filter))
		contains(c.t, s.expect("notifications/subscriptions/acknowledged").Params, uris...)
		return s
	}
	s := c.begin(http.MethodGet, "")
	equal(c.t, "the status of GET", s.status, http.StatusOK)
	for _, uri := range uris {
		c.request("resources/subscribe", `"uri":`+string(puppet.JSON(uri))).ok()
	}
	return s
}

func (c *client) setLogLevel(level string) {
	c.t.Helper()
	if c.logLevel = level; c.version != modern {
		c.request("logging/setLevel", `"level":"`+level+`"`).ok()
	}
}

// list returns the names or URIs of "tools", "prompts", "resources" or "resources/templates".
func (c *client) list(kind string) (names []string) {
	c.t.Helper()
	type items []struct{ Name, URI, URITemplate string }
	lists := decode[struct{ Tools, Prompts, Resources, ResourceTemplates items }](c.t, c.request(kind+"/list", "").ok())
	for _, list := range []items{lists.Tools, lists.Prompts, lists.Resources, lists.ResourceTemplates} {
		for _, item := range list {
			names = append(names, cmp.Or(item.URITemplate, item.URI, item.Name))
		}
	}
	return names
}

// ok returns the result, which must be a success.
func (r *response) ok() json.RawMessage {
	r.t.Helper()
	if r.status != http.StatusOK || r.Result == nil || decode[struct{ IsError bool }](r.t, r.Result).IsError {
		r.t.Fatalf("expected a result, got HTTP %d %.2000s", r.status, r.body)
	}
	return r.Result
}

func (r *response) report() puppet.Report {
	r.t.Helper()
	return decode[struct{ StructuredContent puppet.Report }](r.t, r.ok()).StructuredContent
}

// fails checks for a JSON-RPC error.
func (r *response) fails(status, code int, wanted ...string) *response {
	r.t.Helper()
	if r.status != status || r.Error == nil || decode[struct{ Code int }](r.t, r.Error).Code != code {
		r.t.Fatalf("expected HTTP %d with error %d, got HTTP %d %.2000s", status, code, r.status, r.body)
	}
	contains(r.t, decode[struct{ Message string }](r.t, r.Error).Message+string(r.Error), wanted...)
	return r
}

// toolError checks for a result with isError.
func (r *response) toolError(wanted ...string) *response {
	r.t.Helper()
	if r.status != http.StatusOK || r.Result == nil || !decode[struct{ IsError bool }](r.t, r.Result).IsError {
		r.t.Fatalf("expected a tool error, got HTTP %d %.2000s", r.status, r.body)
	}
	contains(r.t, r.Result, wanted...)
	return r
}
