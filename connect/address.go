package connect

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Address is where a gateway is, and what a client wants of it.
type Address struct {
	base    url.URL // with the path in front of the transport's, and with the query
	profile string
	poll    bool // streams are not to be tried
}

// ParseAddress takes the URL of any of a gateway's endpoints, or what is in front of those.
func ParseAddress(text string) (Address, error) {
	// The URL is not quoted, since it may hold a secret.
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return Address{}, errors.New("the URL must start with https:// or http://, as in https://mcp.example.com/mcp")
	}
	if u.User != nil || slices.ContainsFunc(slices.Collect(maps.Keys(u.Query())), redact.SecretName) {
		return Address{}, errors.New("the URL must hold no password or token: put a token in the variable GATEWAY_TOKEN")
	}
	a := Address{base: url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.TrimRight(u.Path, "/"), RawQuery: u.RawQuery}}
	// A profile may have the name of a transport, so the longer reading comes first.
	last := max(strings.LastIndex(a.base.Path, "/"), 0)
	for _, cut := range []int{max(strings.LastIndex(a.base.Path[:last], "/"), 0), last} {
		if transport, profile, ok := wire.SplitEndpoint(a.base.Path[cut:]); ok {
			a.base.Path, a.profile, a.poll = a.base.Path[:cut], profile, transport == wire.PathPoll
			break
		}
	}
	return a, nil
}

// at returns the URL of a transport, with more parameters.
func (a Address) at(transport string, parameters ...string) *url.URL {
	u := a.base
	if u.Path = strings.TrimSuffix(u.Path+transport+"/"+a.profile, "/"); u.RawQuery != "" {
		parameters = append(parameters, u.RawQuery)
	}
	u.RawQuery = strings.Join(parameters, "&")
	return &u
}

// resource returns the URL that tokens are for.
func (a Address) resource() *url.URL {
	u := a.at(wire.PathMCP)
	u.RawQuery = ""
	return u
}
