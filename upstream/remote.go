package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// remote is the conn to a server over Streamable HTTP. The other transports make their HTTP requests with it.
type remote struct {
	in       *instance
	server   *Server
	location atomic.Pointer[url.URL] // where redirects led the handshake
	session  atomic.Pointer[[]string]
	stale    atomic.Bool // the server has forgotten the session
	once     sync.Once
}

func newRemote(in *instance) *remote {
	r := &remote{in: in, server: in.link.server}
	r.location.Store(r.server.endpoint.url)
	return r
}

func (r *remote) sessionID() string {
	if id := r.session.Load(); id != nil {
		return (*id)[0]
	}
	return ""
}

func (*remote) awaitReader(context.Context) {}

func (*remote) timedOut() {}

var (
	acceptBoth   = []string{wire.TypeJSON + ", " + wire.TypeEvents}
	acceptEvents = []string{wire.TypeEvents}
	contentJSON  = []string{wire.TypeJSON}
)

func (r *remote) do(ctx context.Context, method string, header http.Header, body []byte, caller *wire.Caller) (resp *http.Response, err error) {
	greeting := r.in.greeting.Load()
	if version := greeting.version; version != "" {
		header[wire.HeaderVersion] = []string{version}
	} else {
		delete(header, wire.HeaderVersion)
	}
	if id := r.session.Load(); id != nil {
		header[wire.HeaderSession] = *id
	}
	send := func() (*http.Response, error) {
		return r.server.endpoint.do(ctx, method, r.location.Load(), header, body, !greeting.received)
	}
	if r.server.config.Auth == nil {
		resp, err = send()
	} else {
		resp, err = r.authorized(ctx, caller, header, send)
	}
	if err == nil && resp.StatusCode/100 == 2 && !greeting.received {
		r.location.Store(resp.Request.URL)
	}
	return resp, err
}

// post sends a message, which is that of c unless c is nil.
func (r *remote) post(ctx context.Context, m *wire.Message, c *call) (*http.Response, error) {
	header := r.server.endpoint.newHeader()
	var mirrors []wire.Mirror
	var caller *wire.Caller
	if c != nil && c.req != nil {
		mirrors, caller = c.req.Mirrors, c.req.Caller
		c.span.Trace.Head(header)
	}
	header["Accept"], header["Content-Type"] = acceptBoth, contentJSON
	if r.in.modern() && m.Method != "" {
		header[wire.HeaderMethod] = []string{m.Method}
		if name, ok := wire.MirroredName(m.Method, m.Params); ok {
			header[wire.HeaderName] = []string{wire.EncodeHeader(name)}
		}
		for _, mirror := range mirrors {
			if text, ok := mirror.Text(); ok {
				header[mirror.Header] = []string{wire.EncodeHeader(text)}
			}
		}
	}
	return r.do(ctx, http.MethodPost, header, m.Bytes(), caller)
}

func (r *remote) send(ctx context.Context, m *wire.Message) error {
	resp, err := r.post(ctx, m, nil)
	if err != nil {
		return err
	}
	defer drain(resp.Body)
	if resp.StatusCode/100 != 2 {
		return r.refusal(ctx, resp)
	}
	return nil
}

func (r *remote) roundTrip(ctx context.Context, c *call) (*wire.Message, error) {
	resp, err := r.post(ctx, &c.message, c)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		defer drain(resp.Body)
		return nil, r.refusal(ctx, resp)
	}
	if id := resp.Header[wire.HeaderSession]; c.message.Method == wire.Initialize && len(id) > 0 && id[0] != "" {
		r.hold(id[:1])
	}
	mediaType := wire.MediaType(resp.Header.Get("Content-Type"))
	if mediaType == wire.TypeEvents {
		return r.await(ctx, c, resp.Body)
	}
	defer resp.Body.Close()
	body, err := r.read(c, resp)
	if err != nil {
		return nil, err
	}
	m, err := wire.ParseServer(body)
	if err != nil || !c.isAnsweredBy(m) {
		return nil, misbehaved(fmt.Errorf("HTTP %d, %.100s: %q", resp.StatusCode, mediaType, r.server.excerpt(r.in.hide(body))), "sent an answer that is not the JSON-RPC response to the request")
	}
	return m, nil
}

// isAnsweredBy reports whether m, which came on the call's own stream, is its response.
func (c *call) isAnsweredBy(m *wire.Message) bool {
	id := string(c.message.ID)
	return m.IsResponse() && (m.ID == nil || string(m.ID) == id || string(m.ID) == `"`+id+`"`)
}

func (r *remote) read(c *call, resp *http.Response) (body []byte, err error) {
	limit := int64(r.server.pool.limits.Load().MessageSize)
	metered := c.meter(io.LimitReader(resp.Body, limit+1))
	switch {
	case resp.ContentLength > limit:
		return nil, r.server.pool.tooLarge()
	case resp.ContentLength >= 0:
		if err = metered.Expect(int(resp.ContentLength)); err == nil {
			body = make([]byte, resp.ContentLength)
			_, err = io.ReadFull(resp.Body, body)
		}
	default:
		body, err = io.ReadAll(metered)
	}
	switch {
	case err != nil:
		metered.Next()
		return nil, unreadable(err)
	case int64(len(body)) > limit:
		return nil, r.server.pool.tooLarge()
	}
	return body, nil
}

// namesSession matches how servers that answer 400 for an unknown session say so.
var namesSession = regexp.MustCompile(`(?i)session|not initialized`)

var errStale = errors.New("it no longer knows the gateway's session")

// refusal returns the error behind an HTTP status that is not a success.
func (r *remote) refusal(ctx context.Context, resp *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	body = r.in.hide(body)
	m, _ := wire.ParseServer(body)
	status, code := resp.StatusCode, 0
	if m.Error != nil {
		code = m.Error.Code
	}
	if status == http.StatusLoopDetected && resp.Header.Get(wire.HeaderInstance) == wire.Instance {
		r.server.isSelf.Store(true)
		return unavailable(errors.New("its url leads back to this gateway, so it is left out"))
	}
	// These two codes come from a server that got as far as the method.
	if r.session.Load() != nil && code != wire.CodeMethodNotFound && code != wire.CodeInvalidParams &&
		(status == http.StatusNotFound || status == http.StatusBadRequest && namesSession.Match(body) && r.refusesPing(ctx)) {
		r.forgotten()
		return gone(errStale)
	}
	if code != 0 && status < 500 && status != http.StatusUnauthorized && status != http.StatusForbidden {
		return m.Error
	}
	var detail error
	if len(body) > 0 {
		detail = fmt.Errorf("%q", r.server.excerpt(body))
	}
	if status == http.StatusUnauthorized && r.server.config.Auth == nil && strings.Contains(resp.Header.Get("WWW-Authenticate"), "resource_metadata") {
		detail = fmt.Errorf("%q, and it offers OAuth, as with auth: {type: oauth}", r.server.excerpt(body))
	}
	f := misbehaved(detail, "answered HTTP %d %s", status, http.StatusText(status))
	f.status = status
	return f
}

// forgotten ends the instance of a session that the server no longer knows.
func (r *remote) forgotten() {
	if r.stale.Store(true); r.in.shared.Load() {
		r.in.link.spent.Store(r.in.ticket)
	}
	r.in.end(errStale)
}

// refusesPing tells a forgotten session from a call that ran and failed in such words.
func (r *remote) refusesPing(ctx context.Context) bool {
	resp, err := r.post(ctx, &wire.Message{ID: wire.Quote(rand.Text()), Method: wire.Ping}, nil)
	if err != nil {
		return false
	}
	drain(resp.Body)
	return resp.StatusCode == http.StatusBadRequest || resp.StatusCode == http.StatusNotFound
}

// hold keeps a session id, and ends the session when the instance ends, unless other replicas go on with it.
func (r *remote) hold(id []string) {
	r.session.Store(&id)
	r.once.Do(func() {
		r.server.pool.background.Add(1) // the handshake's own goroutine keeps the count above zero
		context.AfterFunc(r.in.ctx, func() {
			defer r.server.pool.background.Done()
			if r.stale.Load() || r.in.shared.Load() && !r.in.link.released.Load() {
				return
			}
			ctx, cancel := context.WithTimeout(context.Background(), courtesyTimeout)
			defer cancel()
			if resp, err := r.do(ctx, http.MethodDelete, r.server.endpoint.newHeader(), nil, nil); err == nil {
				drain(resp.Body)
			}
		})
	})
}
