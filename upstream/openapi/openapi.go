// Package openapi serves a REST API as tools, by its description in OpenAPI 3 or Swagger 2.
package openapi

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

type server struct {
	api   *api
	tools atomic.Pointer[builtin.Tools]

	// Of the last load that has succeeded.
	library *library
	offer   *builtin.Offer
}

// New returns the server of an API.
func New(env *builtin.Env) builtin.Server { return &server{api: newAPI(env)} }

func (s *server) List(ctx context.Context) (*builtin.Offer, error) {
	if s.library != nil && !s.library.changed(ctx) {
		return s.offer, nil
	}
	l := newLibrary(ctx, s.api.Env)
	defer l.forget()
	l.main = l.open(addressOf(l.env.OpenAPI.Spec))
	r := newReader(l, s.api)
	var all []builtin.Tool
	err := l.main.err
	if err == nil {
		all, err = r.read()
	}
	if err != nil {
		return nil, fmt.Errorf("openapi.spec: %w", err)
	}
	tools := builtin.NewTools(all...)
	s.tools.Store(tools)
	s.library, s.offer = l, tools.Offer()
	info := members(l.main.at("/info"))
	s.offer.Warnings, s.offer.Instructions = r.warnings, builtin.Line(strings.Trim(info.Text("title")+". "+info.Text("description"), ". "), 500)
	return s.offer, nil
}

func (s *server) Handle(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	return s.tools.Load().Handle(ctx, req, peer)
}

func (s *server) Close() {}
