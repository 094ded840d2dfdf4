package web

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// hits is the answer of either engine.
// https://docs.searxng.org/dev/search_api.html
// https://api-dashboard.search.brave.com/app/documentation/web-search
type hits struct {
	Results []hit `json:"results"`
	Web     struct {
		Results []hit `json:"results"`
	} `json:"web"`
	Unresponsive [][]string `json:"unresponsive_engines"`
}

type hit struct {
	Title       string `json:"title"`
	URL         string `json:"url"`
	Content     string `json:"content"`
	Description string `json:"description"`
}

func (s *server) search(ctx context.Context, _ builtin.Call, args struct {
	Query string `json:"query"`
	Limit uint   `json:"limit,omitzero" jsonschema:"The most pages to return: 10 by default, and up to 20"`
},
) (wire.Result, error) {
	const longest = 400 // as Brave has it
	if strings.TrimSpace(args.Query) == "" || len([]rune(args.Query)) > longest {
		return wire.Result{}, builtin.Mistakef("the query must have some words, and at most %d characters", longest)
	}
	limit := int(min(cmp.Or(args.Limit, 10), 20))
	found, err := s.ask(ctx, args.Query, limit)
	if err != nil {
		return wire.Result{}, err
	}
	var entries []string
	for i, h := range append(found.Results, found.Web.Results...) {
		if i < limit {
			entries = append(entries, fmt.Sprintf("%d. %s\n%s\n%s", i+1, builtin.Line(h.Title, 300), builtin.Line(h.URL, 2000), builtin.Line(cmp.Or(h.Content, html.UnescapeString(h.Description)), 1000)))
		}
	}
	if entries == nil && len(found.Unresponsive) > 0 {
		return wire.Result{}, builtin.Outage{Cause: fmt.Errorf("the engines behind SearXNG have not answered: %.300s", fmt.Sprint(found.Unresponsive))}
	}
	return builtin.Text(cmp.Or(strings.Join(entries, "\n\n"), "Nothing was found.")), nil
}

func (s *server) ask(ctx context.Context, words string, limit int) (found hits, _ error) {
	engine := s.Web.Search
	address, _ := url.Parse(engine.URL) // the config is checked
	query, header, route := address.Query(), http.Header{"Accept": {wire.TypeJSON}}, "/search"
	if query.Set("q", words); engine.Engine == config.Brave {
		route = "/res/v1/web/search"
		query.Set("count", strconv.Itoa(limit))
		query.Set("text_decorations", "false")
		header.Set("X-Subscription-Token", engine.APIKey)
	} else {
		query.Set("format", "json")
	}
	address.Path, address.RawQuery = strings.TrimSuffix(strings.TrimSuffix(address.Path, "/"), route)+route, query.Encode()
	resp, err := s.Send(ctx, builtin.Request{Method: http.MethodGet, URL: address, Header: header})
	if err != nil {
		return found, err
	}
	body, _, err := builtin.ReadBody(resp.Response, 8<<20)
	switch {
	case resp.StatusCode == http.StatusTooManyRequests:
		return found, wire.Limited("the search engine takes no more queries for now: try again later")
	case resp.StatusCode == http.StatusForbidden && engine.Engine != config.Brave:
		err = errors.New("it answered HTTP 403: SearXNG must have json under search.formats in its settings")
	case resp.StatusCode != http.StatusOK:
		err = outbound.Status(resp.StatusCode)
	case err == nil && json.Unmarshal(body, &found, jsontext.AllowInvalidUTF8(true)) != nil:
		err = errors.New("its answer is not the JSON of a search")
	}
	if err != nil {
		return found, builtin.Outage{Cause: fmt.Errorf("the search engine: %w", err)}
	}
	return found, nil
}
