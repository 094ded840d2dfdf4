package login

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/net/idna"
	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	maxDocument, maxDocuments = 16 << 10, 1000
	documentTimeout           = 5 * time.Second
	// A document is kept for as long as its headers say, up to longestKept, and for usuallyKept if they do not.
	usuallyKept, longestKept = 5 * time.Minute, time.Hour
)

// documents fetches the metadata of clients whose id is its URL.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/client-registration
type documents struct {
	kept func() *otter.Cache[string, document]
	// Anyone can name a URL, so fetches are limited for each address, and in all.
	limiters func() *otter.Cache[string, *rate.Limiter]
	limiter  *rate.Limiter
}

type document struct {
	*client
	keep time.Duration
}

func newDocuments() *documents {
	return &documents{
		kept: sync.OnceValue(func() *otter.Cache[string, document] {
			return otter.Must(&otter.Options[string, document]{
				MaximumSize:      maxDocuments,
				ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[string, document]) time.Duration { return e.Value.keep }),
			})
		}),
		limiters: sync.OnceValue(func() *otter.Cache[string, *rate.Limiter] {
			return otter.Must(&otter.Options[string, *rate.Limiter]{MaximumSize: maxDocuments})
		}),
		limiter: rate.NewLimiter(50, 200),
	}
}

func (d *documents) mayFetch(address string) bool {
	own, _ := d.limiters().SetIfAbsent(address, rate.NewLimiter(1, 20))
	return own.Allow() && d.limiter.Allow()
}

// published returns the client whose id is the URL of its document.
func (c *call) published(id string) (*client, error) {
	u, err := url.Parse(id)
	if err != nil || len(id) > 512 || u.Hostname() == "" || u.User != nil || strings.Contains(id, "#") || len(u.Path) < 2 || path.Clean(u.Path) != strings.TrimSuffix(u.Path, "/") {
		return nil, unknownClient("a client id that is a URL needs a path, and has no dot segments, user name or fragment")
	} else if known, ok := c.documents.kept().GetIfPresent(id); ok {
		return known.client, nil
	} else if !c.documents.mayFetch(c.req.Address) {
		return nil, wire.Limited("the gateway is asked for too many clients' documents: try again shortly")
	}
	settings, connect := c.config.Auth.SignIn, outbound.PublicClient
	if slices.Contains(settings.DocumentHosts, strings.ToLower(u.Hostname())) {
		connect = outbound.Client
	}
	var d description
	keep, err := fetch(c.r.Context(), connect(nil, documentTimeout), id, &d)
	switch {
	case err != nil: // whose text would tell a stranger about the network
		return nil, unknownClient("the client's metadata document cannot be read from a public address").WithParent(err)
	case d.ID != id:
		return nil, unknownClient("the client's metadata document has another client_id than its own URL")
	case d.Name == "" || len(d.Redirects) == 0:
		return nil, unknownClient("the client's metadata document needs client_name and redirect_uris")
	case d.AuthMethod != "" && d.AuthMethod != authserver.None && !slices.Contains(d.AuthMethods, authserver.None):
		return nil, unknownClient("the client's metadata document asks for %+.40q, and only a public client can have one here", d.AuthMethod)
	}
	found := &client{Name: d.Name, Redirects: d.Redirects}
	if found.publisher, err = idna.Lookup.ToASCII(u.Hostname()); err != nil { // so that no letter passes for another
		found.publisher = wire.Visible(u.Hostname())
	}
	if keep > 0 {
		c.documents.kept().Set(id, document{found, keep})
	}
	return found, nil
}

var maxAge = regexp.MustCompile(`(?i)\bmax-age=(\d{1,9})|\bno-(?:store|cache)\b`)

// fetch follows no redirect.
func fetch(ctx context.Context, web *http.Client, address string, into *description) (keep time.Duration, _ error) {
	req, err := authserver.NewRequest(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, err
	}
	resp, err := web.Do(req)
	if errors.Is(err, outbound.ErrPrivate) {
		return 0, fmt.Errorf("%w (auth.signIn.documentHosts)", outbound.ErrPrivate)
	} else if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return 0, outbound.Status(resp.StatusCode)
	} else if json.UnmarshalRead(io.LimitReader(resp.Body, maxDocument), into) != nil {
		return 0, fmt.Errorf("it is not a client's metadata as JSON, of up to %d bytes", maxDocument)
	}
	if found := maxAge.FindStringSubmatch(resp.Header.Get("Cache-Control")); found != nil {
		seconds, _ := strconv.Atoi(found[1])
		return min(time.Duration(seconds)*time.Second, longestKept), nil
	}
	return usuallyKept, nil
}
