// Package outbound makes the clients for the gateway's HTTP requests to what is not an MCP server.
package outbound

import (
	"crypto/tls"
	"net/http"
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
