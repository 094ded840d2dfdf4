package config

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/outbound"
)

// Host stands for some hosts, as in example.com, *.example.com:8443, [::1]:* or *.
type Host struct {
	Name string // in lower case and ASCII
	Port string // empty for the usual one of a URL's scheme
}

var hostName, hostPort = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*)$`), regexp.MustCompile(`^(\*|[1-9]\d{0,4}|)$`)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Host) UnmarshalText(text []byte) (err error) {
	if h.Name, h.Port, err = net.SplitHostPort(string(text)); err != nil {
		h.Name = strings.Trim(string(text), "[]")
	}
	h.Name = plainHost(h.Name)
	if _, err := netip.ParseAddr(h.Name); err != nil && !hostName.MatchString(h.Name) || !hostPort.MatchString(h.Port) {
		return errors.New("a host with no scheme or path, such as example.com, *.example.com, example.com:8443 or *")
	}
	return nil
}

func plainHost(name string) string {
	rest, wild := strings.CutPrefix(name, "*.")
	if name = strings.TrimSuffix(outbound.Dialled(rest), "."); wild {
		return "*." + name
	}
	return name
}

func (h Host) String() string {
	if h.Port == "" {
		return h.Name
	}
	return net.JoinHostPort(h.Name, h.Port)
}

// Matches reports whether an http or https URL is at one of the hosts.
func (h Host) Matches(u *url.URL) bool {
	name, usual := plainHost(u.Hostname()), map[string]string{"http": "80", "https": "443"}[u.Scheme]
	domain, wild := strings.CutPrefix(h.Name, "*")
	return usual != "" && name != "" && (name == h.Name || wild && strings.HasSuffix(name, domain)) &&
		(h.Port == "*" || cmp.Or(h.Port, usual) == cmp.Or(u.Port(), usual))
}
