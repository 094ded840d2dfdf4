// Package knowledge serves Markdown from a folder or a site as resources, with a search, and templates as prompts.
package knowledge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

type server struct {
	*builtin.Env
	*builtin.Tools
	library atomic.Pointer[library]
	offer   *builtin.Offer
	pages   *builtin.Pages
}

// New returns the server of some documents.
func New(env *builtin.Env) builtin.Server {
	s := &server{Env: env, Tools: builtin.NewTools(), pages: builtin.NewPages()}
	s.library.Store(new(library))
	if k := env.Knowledge; k.Folder != "" || k.URL != "" {
		about := cmp.Or(strings.TrimSuffix(k.About, "."), "the documents of "+env.Key)
		s.Tools = builtin.NewTools(
			builtin.NewTool("search", "Search "+about+". It returns the sections that fit best, each with its source.", builtin.Reads, s.search),
			builtin.NewTool("read", "Read one of the documents that search finds in "+about+".", builtin.Reads, s.read),
		)
	}
	return s
}

func (s *server) Close() { s.pages.Close() }

const markdownType = "text/markdown"

func (s *server) List(ctx context.Context) (_ *builtin.Offer, err error) {
	before, offer := s.library.Load(), s.Offer()
	var documents []*document
	var prompts map[string]*prompt
	if s.Knowledge.Folder != "" {
		documents, err = s.readFolder(ctx, before, offer)
	} else if s.Knowledge.URL != "" {
		documents, err = s.readSite(ctx, before, offer)
	}
	if s.Knowledge.Prompts != "" && err == nil {
		prompts, err = s.readPrompts(ctx, before, offer)
	}
	if err != nil {
		return nil, err
	} else if s.offer != nil && slices.Equal(documents, before.documents) && maps.Equal(prompts, before.prompts) && slices.Equal(offer.Warnings, s.offer.Warnings) {
		return s.offer, nil
	}
	now, err := newLibrary(ctx, documents, before)
	if err != nil {
		return nil, err
	}
	now.prompts, offer.Versions = prompts, make(map[string]uint64, len(documents))
	for _, d := range documents {
		resource := wire.Object{wire.Text("uri", d.uri), wire.Text("name", d.name), wire.Text("title", d.title), wire.Text("mimeType", markdownType)}
		if offer.Versions[d.uri] = d.version; d.description != "" {
			resource = append(resource, wire.Text("description", d.description))
		}
		offer.Add(wire.Resource, resource...)
	}
	s.library.Store(now)
	s.offer = offer
	return offer, nil
}

func (s *server) Handle(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	l := s.library.Load()
	if d := l.byURI[req.Params.Text("uri")]; d != nil && req.Method == wire.ReadResource {
		return builtin.Contents(d.uri, markdownType, string(d.text))
	} else if p := l.prompts[req.Params.Text("name")]; p != nil && req.Method == wire.GetPrompt {
		return p.fill(req, s.Limits().MessageSize)
	}
	return s.Tools.Handle(ctx, req, peer)
}

func (s *server) search(_ context.Context, call builtin.Call, args struct {
	Query string `json:"query" jsonschema:"A question, or some words"`
	Limit uint   `json:"limit,omitzero" jsonschema:"The most sections to return: 5 by default, and up to 20"`
},
) (wire.Result, error) {
	const longest = 4 << 10
	if strings.TrimSpace(args.Query) == "" || len(args.Query) > longest {
		return wire.Result{}, builtin.Mistakef("the query must have some words, and at most %d bytes", longest)
	}
	l := s.library.Load()
	found, some := l.find(args.Query, int(min(cmp.Or(args.Limit, 5), 20)), call.Path.MayRead())
	switch {
	case !some && len(l.documents) > 0:
		return wire.Result{}, builtin.Forbidden("the search covers only the resources that you may read, and your roles allow none of this server's")
	case found == nil:
		return builtin.Text("No section has these words."), nil
	}
	blocks := make([]wire.Object, len(found))
	for i, one := range found {
		source := fmt.Sprintf("Source: %s, offset %d", one.uri, one.from)
		if one.address != "" {
			source += " (" + one.address + ")"
		}
		blocks[i] = wire.TextBlock(fmt.Sprintf("%s\nSection: %s\n\n%s", source, cmp.Or(one.headings, one.title), strings.Trim(string(one.text[one.from:one.to]), "\n")))
	}
	return builtin.Blocks(blocks...), nil
}

func (s *server) read(_ context.Context, call builtin.Call, args struct {
	URI string `json:"uri" jsonschema:"Its source, such as kb:///guide/setup.md"`
	builtin.Paging
},
) (wire.Result, error) {
	name := strings.TrimPrefix(strings.TrimPrefix(args.URI, *s.Namespace+"+"), scheme)
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	d := s.library.Load().byURI[uriOf(strings.TrimPrefix(name, "/"))]
	unknown := wire.Failuref(wire.OutcomeToolError, "there is no document %.300q, or your roles do not allow it", args.URI)
	if d == nil {
		return wire.Result{}, unknown
	} else if !call.Path.MayRead()(d.uri) {
		return wire.Result{}, unknown.Because(wire.OutcomeDenied, "the caller may not read the resource "+d.uri)
	}
	return call.Page(args.Paging, d.text)
}
