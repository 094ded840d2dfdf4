package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// ErrPrivate refuses an address that is not on the internet.
var ErrPrivate = errors.New("its address is private, or not one of the internet")

// special has the ranges of IANA's special-purpose registries that netip has no test for.
var special = func() (all []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
		"168.63.129.16/32", // Azure's host
		"2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
	} {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}()

var globalIPv6, nat64 = netip.MustParsePrefix("2000::/3"), netip.MustParsePrefix("64:ff9b::/96")

// IsPublic reports whether an address is one of the internet.
func IsPublic(a netip.Addr) bool {
	if a = a.Unmap(); nat64.Contains(a) {
		a = netip.AddrFrom4([4]byte(a.AsSlice()[12:]))
	}
	return a.IsGlobalUnicast() && !a.IsPrivate() && (a.Is4() || globalIPv6.Contains(a)) &&
		!slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(a) })
}

// Dialled returns a host's name as net/http dials it, in lower case, or "" if it is not valid.
func Dialled(host string) string {
	if !strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(host)
	} else if name, err := idna.Lookup.ToASCII(host); err == nil {
		return name
	}
	return ""
}

// lookUp reports whether a host has any address that is public, and any that is not. One that only a proxy can look up has neither.
func lookUp(ctx context.Context, host string, isPublic func(netip.Addr) bool) (public, private bool) {
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", Dialled(host))
	return slices.ContainsFunc(addresses, isPublic), slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !isPublic(a) })
}

// DoInside is client.Do, and also reports whether the server that has answered is inside the company.
// What its name leads to is its own to choose, so that counts only where a proxy hides the address.
func DoInside(client *http.Client, req *http.Request) (_ *http.Response, inside bool, _ error) {
	var dialled atomic.Bool
	resp, err := client.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		to, err := netip.ParseAddrPort(info.Conn.RemoteAddr().String())
		dialled.Store(err == nil && !IsPublic(to.Addr()))
	}})))
	if proxy, _ := http.ProxyFromEnvironment(req); proxy != nil {
		public, private := lookUp(req.Context(), req.URL.Hostname(), IsPublic)
		return resp, private && !public, err
	}
	return resp, dialled.Load(), err
}

// PublicClient is [Client] for a URL that a stranger has chosen.
func PublicClient(trust *tls.Config, timeout time.Duration) *http.Client {
	client := Client(trust, timeout)
	client.Transport = NewGuard(client.Transport.(*http.Transport), nil)
	return client
}

// Guard is a transport that reaches only the internet and some private networks. It checks the address that
// it dials, so a name that changes gains nothing. Through a proxy it can check only what the name leads to here.
type Guard struct {
	direct, proxied *http.Transport
	private         []netip.Prefix
}

// NewGuard returns one with the settings of like, which it uses for what goes through a proxy.
func NewGuard(like *http.Transport, private []netip.Prefix) *Guard {
	g := &Guard{like.Clone(), like, private}
	g.direct.Proxy, g.direct.DialContext = nil, (&net.Dialer{Timeout: 10 * time.Second, Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !g.Allows(to.Addr()) {
			return ErrPrivate
		}
		return nil
	}}).DialContext
	return g
}

// Allows reports whether an address may be dialled.
func (g *Guard) Allows(a netip.Addr) bool {
	return IsPublic(a) || slices.ContainsFunc(g.private, func(p netip.Prefix) bool { return p.Contains(a.Unmap()) })
}

// RoundTrip implements [http.RoundTripper].
func (g *Guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if proxy, _ := http.ProxyFromEnvironment(req); proxy == nil {
		return g.direct.RoundTrip(req)
	}
	// A proxy may read a last label that is a number, as in 2130706433 or 0x7f.1, as an address.
	host := Dialled(req.URL.Hostname())
	if _, private := lookUp(req.Context(), host, g.Allows); private || net.ParseIP(host) == nil && !publicName.MatchString(host) {
		return nil, ErrPrivate
	}
	return g.proxied.RoundTrip(req)
}

// CloseIdleConnections does what that of [http.Transport] does.
func (g *Guard) CloseIdleConnections() {
	g.direct.CloseIdleConnections()
	g.proxied.CloseIdleConnections()
}

var publicName = regexp.MustCompile(`\.[A-Za-z][A-Za-z0-9-]*$`)
