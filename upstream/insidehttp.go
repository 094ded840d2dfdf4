package upstream

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

type endpointID struct {
	origin              string // with its user and password
	trusted, keepsQuery bool
}

func (b *inside) endpointFor(r builtin.Request) *endpoint {
	id := endpointID{r.URL.Scheme + "://" + r.URL.Host, r.Trusted, len(r.Query) > 0}
	if r.URL.User != nil {
		id.origin = r.URL.Scheme + "://" + r.URL.User.String() + "@" + r.URL.Host
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.endpoints[id]
	if e == nil {
		c := &config.Server{URL: id.origin, TLS: b.server.config.TLS}
		if r.Trusted {
			c.Headers = b.server.config.Headers
		}
		e = newEndpoint(c)
		delete(e.header, wire.HeaderInstance)
		b.endpoints[id], e.plain, e.query = e, true, r.Query
	}
	return e
}

func (b *inside) closeIdle() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.endpoints {
		e.closeIdle()
	}
}

// send is that of [builtin.Env].
func (b *inside) send(ctx context.Context, r builtin.Request) (*builtin.Response, error) {
	s, e := b.server, b.endpointFor(r)
	target, header, safe := *r.URL, r.Header, builtin.Safe(r.Method)
	target.Host, target.User = e.url.Host, nil
	cookies := slices.Concat(e.header["Cookie"], header["Cookie"])
	if maps.Copy(header, e.header); cookies != nil {
		header.Set("Cookie", strings.Join(cookies, "; "))
	}
	send := func() (*http.Response, error) {
		resp, err := e.do(ctx, r.Method, &target, header, r.Body, safe)
		if safe && asFault(err).transient && ctx.Err() == nil {
			return e.do(ctx, r.Method, &target, header, r.Body, safe)
		}
		return resp, err
	}
	var err error
	resp := &builtin.Response{Secrets: s.config.Secrets}
	if !r.Trusted || s.config.Auth == nil {
		resp.Response, err = send()
		return resp, err
	}
	use := oauth.Use{Server: s.config, Caller: r.Caller}
	if r.Caller != nil && s.config.Auth.Personal() {
		use.User = r.Caller.User()
	}
	resp.Response, err = s.authorized(ctx, use, header, true, func(token string) (*http.Response, bool, error) {
		resp.Secrets = append(slices.Clone(s.config.Secrets), token)
		resp, err := send()
		return resp, true, err
	})
	return resp, err
}
