// Package web makes HTTP requests to the hosts that its config allows, and asks a search engine.
package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

type server struct {
	*builtin.Env
	*builtin.Tools
	client *http.Client
	pages  *builtin.Pages
}

// New returns the server.
func New(env *builtin.Env) builtin.Server {
	s, effect := &server{Env: env, pages: builtin.NewPages(), client: builtin.NewClient(env.Web.Reach, env.TLS.Config())}, builtin.Reads
	if slices.ContainsFunc(env.Web.Methods, func(method string) bool { return !builtin.Safe(method) }) {
		effect = builtin.Changes
	}
	var tools []builtin.Tool
	if hosts := env.Web.Hosts; len(hosts) > 0 {
		about := fmt.Sprintf("Fetch a URL. A web page comes as Markdown. Methods: %s. Hosts: %s", strings.Join(env.Web.Methods, ", "), wire.Clip(strings.Trim(fmt.Sprint(hosts), "[]"), 1000))
		tools = append(tools, builtin.NewTool("http_request", about, effect.Outside(), s.request))
	}
	if env.Web.Search != nil {
		tools = append(tools, builtin.NewTool("search", "Search the web. It returns the title, the URL and an excerpt of each page.", builtin.Reads.Outside(), s.search))
	}
	s.Tools = builtin.NewTools(tools...)
	return s
}

func (s *server) Close() {
	s.client.CloseIdleConnections()
	s.pages.Close()
}

type arguments struct {
	URL     string            `json:"url"`
	Method  string            `json:"method,omitzero" jsonschema:"In upper case; GET by default"`
	Headers map[string]string `json:"headers,omitzero"`
	Body    string            `json:"body,omitzero"`
	Raw     bool              `json:"raw,omitzero" jsonschema:"Return a web page as HTML"`
	builtin.Paging
}

func (s *server) newRequest(ctx context.Context, args arguments) (*http.Request, error) {
	method := cmp.Or(args.Method, http.MethodGet)
	req, err := http.NewRequestWithContext(ctx, method, args.URL, strings.NewReader(args.Body))
	switch {
	case !slices.Contains(s.Web.Methods, method):
		return nil, builtin.Forbidden("the method %.20q is not among those that the server may send: %s", method, strings.Join(s.Web.Methods, ", "))
	case err != nil || req.URL.Scheme != "http" && req.URL.Scheme != "https" || req.URL.Hostname() == "":
		return nil, builtin.Mistake("the url must be a valid one that starts with https:// or http://")
	case req.URL.User != nil: // which reads as if it were the host
		return nil, builtin.Mistake("the url cannot have a user or a password: give an Authorization header")
	case args.Offset > 0 && !builtin.Safe(method):
		return nil, builtin.Mistakef("an offset would send the %s again", method)
	}
	req.Header.Set("User-Agent", wire.Product+"/"+wire.BuildVersion())
	req.Header.Set("Accept", "text/markdown, text/html;q=0.9, */*;q=0.8")
	for name, value := range args.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || builtin.IsTransportHeader(name) {
			return nil, builtin.Mistakef("the header %.100q cannot be set, or not to that", name)
		}
		req.Header.Set(name, value)
	}
	return req, nil
}

func (s *server) request(ctx context.Context, call builtin.Call, args arguments) (wire.Result, error) {
	req, err := s.newRequest(ctx, args)
	if err != nil {
		return wire.Result{}, err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return wire.Result{}, builtin.Explain(err)
	}
	data, whole, err := builtin.ReadBody(resp, s.Web.MaxBytes)
	if err != nil {
		return wire.Result{}, builtin.Explain(err)
	}
	text, mediaType, isText := builtin.Decode(resp.Header, data)
	head := strings.TrimSpace(builtin.Head(resp) + "\nURL: " + wire.Clip(resp.Request.URL.Redacted(), 2000) + "\nContent-Type: " + mediaType)
	if isText && whole {
		head += builtin.Loss(text)
	}
	remarks := []wire.Object{call.Remark(head)}
	if !whole {
		remarks = append(remarks, call.Cut(fmt.Sprintf("[Truncated: only the first %v of the response were read (maxBytes).]", s.Web.MaxBytes)))
	}
	if builtin.IsHTML(mediaType) && !args.Raw {
		if text, err = s.pages.Markdown(ctx, text, resp.Request.URL); err != nil {
			return wire.Result{}, builtin.Mistakef("%v. Ask for it with raw", err)
		}
	}
	if !builtin.Safe(req.Method) && args.Length == 0 { // since its rest cannot be asked for
		args.Length = uint(len(text))
	}
	var result wire.Result
	switch {
	case len(text) == 0 || !isText && !whole:
		result = builtin.Blocks(remarks...)
	case isText:
		result, err = call.Page(args.Paging, text, remarks...)
	default:
		result = builtin.Blocks(builtin.Binary(builtin.Shown(resp.Request.URL), mediaType, data), remarks[0])
	}
	if resp.StatusCode >= http.StatusBadRequest {
		result.Fields = result.Fields.With("isError", wire.Value("true"))
	}
	return result, err
}
