package transport

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// guard decides which web pages and host names may reach the gateway, and who a
// request comes from.
type guard struct {
	loopback   bool // the listener is reachable from this machine alone
	publicHost string
	origins    []string
	proxies    []config.Network
}

func newGuard(c *config.Config) *guard {
	host, _, _ := net.SplitHostPort(c.Listen)
	g := &guard{loopback: config.IsLoopback(host), proxies: c.TrustedProxies}
	for _, origin := range c.AllowedOrigins {
		g.origins = append(g.origins, outbound.Origin(origin))
	}
	if u, err := url.Parse(c.PublicURL); err == nil && c.PublicURL != "" {
		g.publicHost, g.origins = u.Hostname(), append(g.origins, outbound.Origin(c.PublicURL))
	}
	return g
}

func forbidden(format string, args ...any) *refusal {
	return &refusal{http.StatusForbidden, wire.Errorf(wire.CodeForbidden, format, args...).Because(wire.OutcomeDenied, "")}
}

// check refuses DNS rebinding and foreign pages, and adds the CORS headers for others.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#security-&-endpoint
func (g *guard) check(w http.ResponseWriter, r *http.Request) *refusal {
	if refused := g.checkHost(r); refused != nil {
		return refused
	}
	if len(r.Header["Origin"]) == 0 {
		return nil
	}
	origin := r.Header["Origin"][0]
	if !slices.Contains(g.origins, outbound.Origin(origin)) && (!config.IsLoopback(hostOf(r)) || origin != ownOrigin(r)) {
		return forbidden("the origin %.100q is not allowed: add it to allowedOrigins", origin)
	}
	h := w.Header()
	h.Set("Vary", "Origin")
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Access-Control-Expose-Headers", wire.HeaderSession+", WWW-Authenticate, Retry-After")
	if r.Method == http.MethodOptions {
		h.Set("Access-Control-Allow-Methods", allowedMethods)
		h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		h.Set("Access-Control-Max-Age", "3600")
	}
	return nil
}

func (g *guard) checkHost(r *http.Request) *refusal {
	if host := hostOf(r); g.loopback && !config.IsLoopback(host) && !strings.EqualFold(host, g.publicHost) {
		return forbidden("the host %.100q is not this gateway's: if clients reach it so, set publicUrl", host)
	}
	return nil
}

func hostOf(r *http.Request) string { return (&url.URL{Host: r.Host}).Hostname() }

// ownOrigin returns the origin that a request has come to.
func ownOrigin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

var forwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip", "Via"}

// direct reports whether a request shows no sign of a proxy.
func direct(r *http.Request) bool {
	return !slices.ContainsFunc(forwardingHeaders, func(name string) bool { return r.Header[name] != nil })
}

// address returns the client's IP address: the nearest hop that is not a trusted proxy.
func (g *guard) address(r *http.Request) string {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	if len(g.proxies) == 0 {
		return address
	}
	nearest, _ := netip.ParseAddr(address)
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header["X-Forwarded-For"], ","), ",")) {
		if !slices.ContainsFunc(g.proxies, func(n config.Network) bool { return n.Contains(nearest.Unmap()) }) {
			break
		}
		hop = strings.TrimSpace(hop)
		if host, _, err := net.SplitHostPort(hop); err == nil {
			hop = host
		}
		next, err := netip.ParseAddr(hop)
		if err != nil {
			break
		}
		nearest = next.WithZone("")
	}
	return nearest.String()
}
