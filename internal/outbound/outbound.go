// Package outbound makes the clients for the gateway's HTTP requests to what is not an MCP server.
package outbound

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Client returns one that follows no redirect, which would take credentials elsewhere.
// It keeps no connection open, so it needs no closing. trust may be nil.
func Client(trust *tls.Config, timeout time.Duration) *http.Client {
	return &http.Client{
		Timeout:       timeout,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Status is the error for an answer that is not a success.
type Status int

func (s Status) Error() string { return "it answered HTTP " + strconv.Itoa(int(s)) }

// Post sends a body, and returns the start of the answer. Its errors do not have the URL, which is often the secret.
func Post(ctx context.Context, address string, trust *tls.Config, headers map[string]string, contentType string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL cannot be used")
	}
	req.Header.Set("Content-Type", contentType)
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	resp, err := Client(trust, 0).Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return nil, Status(resp.StatusCode)
	}
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // it has taken the body all the same
	return answer, nil
}

// Origin returns a URL's, as browsers write it.
func Origin(address string) string {
	u, err := url.Parse(strings.ToLower(address))
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
}
