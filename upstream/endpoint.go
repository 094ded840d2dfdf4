package upstream

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/idna"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/http1"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// endpoint is the HTTP side of a remote server. Requests to it are built from its
// config alone, so that nothing of a client's request can leak into them.
type endpoint struct {
	url       *url.URL
	header    http.Header
	transport transport
	// plain is set for what is not an MCP server. A redirect to another origin is then an answer like any other.
	plain bool
	query url.Values // that a redirect does not take away
	// slowStream is set once the server has held back the headers of a GET stream.
	slowStream atomic.Bool
}

func newEndpoint(c *config.Server) *endpoint {
	target, _ := url.Parse(c.URL) // the config is checked
	if host, err := idna.ToASCII(target.Host); err == nil {
		target.Host = host
	}
	base := &http.Request{Header: http.Header{"User-Agent": {wire.Product + "/" + wire.BuildVersion()}, wire.HeaderInstance: {wire.Instance}}}
	if password, _ := target.User.Password(); target.User != nil {
		base.SetBasicAuth(target.User.Username(), password)
		target.User = nil
	}
	for name, value := range c.Headers {
		base.Header.Set(name, value)
	}
	return &endpoint{url: target, header: base.Header, transport: newTransport(target, c)}
}

type transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// newTransport drops an idle connection before the server is likely to: a call that
// crosses the server's closing cannot be told from one that ran. Node and uvicorn
// wait 5 s, and the proxies that end TLS wait 60 s or more.
func newTransport(target *url.URL, c *config.Server) transport {
	dial := (&net.Dialer{Timeout: 10 * time.Second}).DialContext
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: target}); target.Scheme == "http" && proxy == nil && c.Transport != config.WebSocket {
		return &http1.Transport{Address: net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "80")), Dial: dial, IdleTimeout: 4 * time.Second}
	}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSClientConfig:     c.TLS.Config(),
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     50 * time.Second,
	}
}

func (e *endpoint) closeIdle() {
	if e != nil {
		e.transport.CloseIdleConnections()
	}
}

// newHeader returns the configured headers, with room for those of one request.
func (e *endpoint) newHeader() http.Header {
	header := make(http.Header, len(e.header)+6)
	maps.Copy(header, e.header)
	return header
}

const maxRedirects = 5

// do sends a request to target, and follows redirects within its origin, body and
// all. Only 307 and 308 say that a request did not run, so the others are followed
// only if it is harmless. The response names the URL that answered.
func (e *endpoint) do(ctx context.Context, method string, target *url.URL, header http.Header, body []byte, harmless bool) (*http.Response, error) {
	for range maxRedirects {
		req := http.Request{Method: method, URL: target, Host: e.header.Get("Host"), Header: header, ContentLength: int64(len(body))}
		if body != nil && len(body) == 0 {
			req.Body = http.NoBody
		} else if body != nil {
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
			req.Body, _ = req.GetBody()
		}
		resp, err := e.roundTrip(ctx, &req)
		if err != nil {
			return nil, err
		}
		if status := resp.StatusCode; status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect && (status/100 != 3 || !harmless) {
			return resp, decompress(resp)
		}
		if target, _ = resp.Location(); target == nil {
			return resp, nil
		}
		elsewhere := target.Scheme != e.url.Scheme || target.Host != e.url.Host
		if elsewhere && e.plain {
			return resp, decompress(resp)
		} else if drain(resp.Body); elsewhere {
			return nil, unavailable(fmt.Errorf("it redirects to %s://%s, and requests go to no other origin than that of url", target.Scheme, target.Host))
		} else if query := target.Query(); len(e.query) > 0 {
			maps.Copy(query, e.query)
			target.RawQuery = query.Encode()
		}
	}
	return nil, unavailable(fmt.Errorf("it redirects more than %d times", maxRedirects))
}

// decompress reads a body that is compressed though that was not asked for.
func decompress(resp *http.Response) error {
	if !slices.Contains(resp.Header["Content-Encoding"], "gzip") || resp.ContentLength == 0 || resp.Request.Method == http.MethodHead {
		return nil
	}
	plain, err := gzip.NewReader(resp.Body)
	if err != nil {
		_ = resp.Body.Close()
		return lost(err)
	}
	resp.ContentLength, resp.Body = -1, struct {
		io.Reader
		io.Closer
	}{plain, resp.Body}
	return nil
}

// roundTrip tells a request that found no connection from one that may have run.
func (e *endpoint) roundTrip(ctx context.Context, req *http.Request) (*http.Response, error) {
	var connected *atomic.Bool
	if _, traces := e.transport.(*http.Transport); traces {
		connected = new(atomic.Bool)
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	}
	resp, err := e.transport.RoundTrip(req.WithContext(ctx))
	if err == nil {
		return resp, nil
	}
	if op, _ := errors.AsType[*net.OpError](err); op != nil && op.Op == "dial" || connected != nil && !connected.Load() {
		return nil, unavailable(err)
	}
	return nil, lost(err)
}

// drain closes a body, after a moment for its end to come, so that the connection
// can be used again.
func drain(body io.ReadCloser) {
	timer := time.AfterFunc(10*time.Millisecond, func() { _ = body.Close() })
	_, _ = io.CopyN(io.Discard, body, 64<<10)
	timer.Stop()
	_ = body.Close()
}
