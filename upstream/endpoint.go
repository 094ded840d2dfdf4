package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// endpoint is the HTTP side of a remote server. Requests to it are built from its
// config alone, so that nothing of a client's request can leak into them.
type endpoint struct {
	url       *url.URL
	header    http.Header
	transport *http.Transport
	// slowStream is set once the server has held back the headers of a GET stream.
	slowStream atomic.Bool
}

func newEndpoint(c *config.Server) *endpoint {
	target, _ := url.Parse(c.URL) // the config is checked
	base := &http.Request{Header: http.Header{"User-Agent": {wire.Product + "/" + wire.BuildVersion()}}}
	if password, _ := target.User.Password(); target.User != nil {
		base.SetBasicAuth(target.User.Username(), password)
		target.User = nil
	}
	for name, value := range c.Headers {
		base.Header.Set(name, value)
	}
	// A connection is dropped before the server is likely to drop it: a call that
	// crosses the server's closing cannot be told from one that ran. Node and uvicorn
	// wait 5 s, and the proxies that end TLS wait 60 s or more.
	idle := 4 * time.Second
	if target.Scheme == "https" {
		idle = 50 * time.Second
	}
	return &endpoint{url: target, header: base.Header, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     idle,
	}}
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
// all. The response names the URL that answered.
func (e *endpoint) do(ctx context.Context, method string, target *url.URL, header http.Header, body []byte) (*http.Response, error) {
	for range maxRedirects {
		req := http.Request{Method: method, URL: target, Host: e.header.Get("Host"), Header: header, ContentLength: int64(len(body))}
		if body != nil {
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
			req.Body, _ = req.GetBody()
		}
		resp, err := e.transport.RoundTrip(req.WithContext(ctx))
		if err != nil {
			return nil, transportFault(err)
		}
		// 303 says that the request was taken, so it must not be sent again.
		if resp.StatusCode/100 != 3 || resp.StatusCode == http.StatusSeeOther {
			return resp, nil
		}
		if target, err = resp.Location(); err != nil {
			return resp, nil
		}
		drain(resp.Body)
		if target.Scheme != e.url.Scheme || target.Host != e.url.Host {
			return nil, unavailable(fmt.Errorf("it redirects to %s://%s, and requests go to no other origin than that of url", target.Scheme, target.Host))
		}
	}
	return nil, unavailable(fmt.Errorf("it redirects more than %d times", maxRedirects))
}

func transportFault(err error) *fault {
	op, isOp := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if untrusted || notTLS || isOp && (op.Op == "dial" || op.Op == "proxyconnect") {
		return unavailable(err)
	}
	return lost(err)
}

// drain closes a body, after a moment for its end to come, so that the connection
// can be used again.
func drain(body io.ReadCloser) {
	timer := time.AfterFunc(10*time.Millisecond, func() { _ = body.Close() })
	_, _ = io.CopyN(io.Discard, body, 64<<10)
	timer.Stop()
	_ = body.Close()
}
