package builtin

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// NewClient returns one for URLs that callers choose. Each request, that of a redirect too, goes only
// where reach allows. It refuses with a [Forbidden] error. trust may be nil.
func NewClient(reach config.Reach, trust *tls.Config) *http.Client {
	var private []netip.Prefix
	for _, network := range reach.PrivateNetworks {
		private = append(private, network.Prefix)
	}
	open := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConns: 64, MaxIdleConnsPerHost: 32, IdleConnTimeout: 4 * time.Second, MaxResponseHeaderBytes: 256 << 10,
	}
	return &http.Client{Transport: &within{reach.Hosts, open, outbound.NewGuard(open, private)}, CheckRedirect: checkRedirect}
}

type within struct {
	hosts []config.Host
	open  *http.Transport
	*outbound.Guard
}

func (w *within) RoundTrip(req *http.Request) (*http.Response, error) {
	listed := func(test func(config.Host) bool) bool {
		return slices.ContainsFunc(w.hosts, func(h config.Host) bool { return h.Matches(req.URL) && test(h) })
	}
	switch {
	case listed(isAddress): // which needs no second listing
		return w.open.RoundTrip(req)
	case !listed(func(config.Host) bool { return true }):
		return nil, Forbidden("%.200q is not among the hosts that the server may reach", req.URL.Host)
	}
	resp, err := w.Guard.RoundTrip(req)
	if errors.Is(err, outbound.ErrPrivate) {
		return nil, Forbidden("%.200q has a private address, which is not among the server's privateNetworks", req.URL.Host)
	}
	return resp, err
}

func isAddress(h config.Host) bool {
	_, err := netip.ParseAddr(h.Name)
	return err == nil
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	const most = 10
	switch first := earlier[0]; {
	case len(earlier) > most:
		return Mistakef("the URL redirects more than %d times", most)
	case !SameOrigin(first.URL, next.URL) && (!Safe(next.Method) || next.ContentLength != 0):
		return http.ErrUseLastResponse // a body is for the origin that it was sent to
	case !SameOrigin(first.URL, next.URL): // any other header may be a credential
		next.Header = http.Header{"Accept": first.Header["Accept"], "User-Agent": first.Header["User-Agent"]}
	}
	next.Header.Del("Referer")
	return nil
}

// Explain tells a caller why their URL has failed, without the addresses of the company's resolver, proxy and gateway.
func Explain(err error) error {
	if _, refused := errors.AsType[*wire.Error](err); refused {
		return err
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return Mistakef("the request has failed: the host %.200q was not found", lookup.Name)
	}
	return Mistakef("the request has failed: %.300s", err.Error())
}
