package connect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Credential gives the token for each request.
type Credential interface {
	// Token returns one, which may be empty. After a 401 it is asked with the one that was refused, and may block for a person.
	Token(ctx context.Context, refused *string) (string, error)
}

// Fixed is a token that never changes.
type Fixed string

// Token implements [Credential].
func (f Fixed) Token(context.Context, *string) (string, error) { return string(f), nil }

// web makes the requests to a gateway. It follows no redirect, which would take the token elsewhere.
type web struct {
	Address
	credential Credential
	transport  http.RoundTripper
}

// refusal is an answer that is not a success.
type refusal struct {
	status int
	// own is the gateway's error, or nil if something in front of it has answered.
	own      *wire.Error
	location string
}

func (r *refusal) Error() string {
	switch {
	case r.own != nil:
		return r.own.Message
	case r.location != "":
		return fmt.Sprintf("it redirects to %+.200q: give that URL, if it is the gateway's", r.location)
	}
	return fmt.Sprintf("the answer is HTTP %d %s, from a proxy or another program than the gateway", r.status, http.StatusText(r.status))
}

func refusalIn(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{}
}

// errNoToken wraps why a request was not made.
var errNoToken = errors.New("signing in has failed")

// do returns the response if that is a success, and has begun within a time. Getting a token does not count.
func (w *web) do(watch *watchdog, within time.Duration, method string, target *url.URL, header http.Header, body []byte) (*http.Response, error) {
	header.Set("User-Agent", wire.Product+"-connect/"+wire.BuildVersion())
	if len(body) > 1<<20 { // so that a refusal for its size is not taken for a broken connection
		header.Set("Expect", "100-continue")
	}
	var refused *string
	var last error
	for range 2 {
		token, err := w.credential.Token(watch.ctx, refused)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errNoToken, err)
		} else if refused != nil && token == *refused {
			break
		}
		req, err := http.NewRequestWithContext(watch.ctx, method, target.String(), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		if req.Header = header.Clone(); token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		watch.timer.Reset(within)
		resp, err := w.transport.RoundTrip(req)
		if watch.timer.Stop(); err != nil || resp.StatusCode/100 == 2 {
			return resp, watch.explain(err)
		}
		text, _ := io.ReadAll(io.LimitReader(watch.guard(resp.Body, silence), 64<<10))
		_ = resp.Body.Close()
		m, _ := wire.ParseServer(text)
		location, _, _ := strings.Cut(resp.Header.Get("Location"), "?")
		if last, refused = (&refusal{resp.StatusCode, m.Error, location}), &token; resp.StatusCode != http.StatusUnauthorized {
			break
		}
	}
	return nil, last
}

// fetch is do for a response that is read whole.
func (w *web) fetch(ctx context.Context, method string, target *url.URL, session string, body []byte, within time.Duration) (http.Header, []byte, error) {
	header := http.Header{"Accept": {wire.TypeJSON}, "Content-Type": {wire.TypeJSON}}
	if session != "" {
		header.Set(wire.HeaderSession, session)
	}
	watch := newWatchdog(ctx)
	defer watch.stop()
	resp, err := w.do(watch, within, method, target, header, body)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(watch.guard(resp.Body, silence))
	return resp.Header, text, watch.explain(err)
}
