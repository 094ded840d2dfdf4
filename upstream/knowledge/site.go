package knowledge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

const (
	indexName, fullName = "llms.txt", "llms-full.txt"
	maxPages            = 1000
)

// readSite reads a site's llms.txt and llms-full.txt. Without the second, it reads the pages of the same origin to which the first links.
// https://llmstxt.org
func (s *server) readSite(ctx context.Context, before *library, offer *builtin.Offer) ([]*document, error) {
	address, _ := url.Parse(s.Knowledge.URL) // the config is checked
	if path.Ext(address.Path) != ".txt" {
		address = address.JoinPath(indexName)
	}
	index, err := s.fetch(ctx, address, before, false)
	if path.Base(address.Path) == fullName && err == nil {
		return []*document{index}, nil
	} else if err != nil && !before.lacks(address, err) {
		return nil, fmt.Errorf("%s: %w", builtin.Shown(address), err)
	}
	beside := *address
	beside.Path, beside.RawPath = path.Join("/", address.Path, "..", fullName), ""
	switch full, failed := s.fetch(ctx, &beside, before, false); {
	case failed == nil:
		return slices.DeleteFunc([]*document{index, full}, func(d *document) bool { return d == nil }), nil
	case !before.lacks(&beside, failed):
		return nil, fmt.Errorf("%s: %w", builtin.Shown(&beside), failed)
	case index == nil:
		return nil, fmt.Errorf("%s: %w", builtin.Shown(address), err)
	}
	return s.readPages(ctx, index, address, before, offer)
}

// errWebPage is for a site that answers any path with its front page.
var errWebPage = errors.New("it is a web page, and not Markdown")

// lacks reports whether a failure shows that a site has no such page. Some refuse what they do not have, but one that was read before is not given up for that.
func (l *library) lacks(address *url.URL, err error) bool {
	status, _ := errors.AsType[outbound.Status](err)
	return status == http.StatusNotFound || status == http.StatusGone ||
		l.byURI[uriOf(nameOf(address))] == nil && (errors.Is(err, errWebPage) || errors.Is(err, builtin.ErrElsewhere) || status/100 == 4 && status != http.StatusTooManyRequests)
}

func (s *server) readPages(ctx context.Context, index *document, base *url.URL, before *library, offer *builtin.Offer) ([]*document, error) {
	var addresses []*url.URL
	seen, elsewhere := map[string]bool{index.name: true}, 0
	for _, link := range links(index.text) {
		if to, err := base.Parse(link); err != nil || !builtin.SameOrigin(to, base) {
			elsewhere++
		} else if !seen[nameOf(to)] {
			to.User, to.Fragment = base.User, ""
			seen[nameOf(to)], addresses = true, append(addresses, to)
		}
	}
	if elsewhere > 0 {
		offer.Warn("%d links of %s lead to other origins, and are not followed", elsewhere, indexName)
	}
	if len(addresses) > maxPages {
		offer.Warn("%s links to %d pages, of which the first %d are read", indexName, len(addresses), maxPages)
		addresses = addresses[:maxPages]
	}
	var fetching errgroup.Group
	var size atomic.Int64
	fetching.SetLimit(8)
	pages, faults := make([]*document, len(addresses)), make([]error, len(addresses))
	for i, address := range addresses {
		fetching.Go(func() error {
			if size.Load() > int64(maxTotal) {
				return fmt.Errorf("its pages have more than %v", maxTotal)
			} else if pages[i], faults[i] = s.fetch(ctx, address, before, true); faults[i] == nil {
				size.Add(int64(len(pages[i].text)))
			} else if !before.lacks(address, faults[i]) { // an outage takes no page away
				pages[i] = before.byURI[uriOf(nameOf(address))]
			}
			return ctx.Err()
		})
	}
	err := fetching.Wait()
	for i, fault := range faults {
		if fault != nil {
			offer.Warn("could not read %s: %v", builtin.Shown(addresses[i]), fault)
		}
	}
	return slices.DeleteFunc(append(pages, index), func(d *document) bool { return d == nil }), err
}

func nameOf(address *url.URL) string {
	return cmp.Or(strings.Trim(path.Clean("/"+address.Path), "/"), "index")
}

func (s *server) fetch(ctx context.Context, address *url.URL, before *library, takesHTML bool) (*document, error) {
	fetched, err := s.Fetch(ctx, address, true, "text/markdown, text/plain;q=0.9, */*;q=0.5", 4*maxFile)
	if err != nil {
		return nil, err
	}
	text, mediaType, isText := builtin.Decode(fetched.Header, fetched.Body)
	switch {
	case !isText:
		return nil, fmt.Errorf("it is %.100q, and not text", mediaType)
	case builtin.IsHTML(mediaType) && !takesHTML:
		return nil, errWebPage
	case builtin.IsHTML(mediaType):
		if text, err = s.pages.Markdown(ctx, text, address); err != nil {
			return nil, err
		}
	}
	if d := before.byURI[uriOf(nameOf(address))]; d != nil && d.version == builtin.Version(text)|1 {
		return d, nil
	}
	d := newDocument(nameOf(address), text)
	d.address = builtin.Shown(address)
	return d, nil
}
