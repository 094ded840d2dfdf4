// Package admin is the HTTP API for people who decide about the gateway's users.
package admin

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// Path is where the API is served.
const Path = "/admin/api"

// The bodies of requests and responses.
type (
	// Approvals is the open approvals that the caller may see.
	Approvals struct {
		Approvals []*registry.Approval `json:"approvals"`
	}
	// Decision is what an approver says.
	Decision struct {
		Comment string `json:"comment"`
	}
	// Failure is the body of each response that is not a success.
	Failure struct {
		Error string `json:"error"`
	}
)

// Identify returns a request with its caller, or refuses it. It records nothing and writes only headers.
type Identify func(http.ResponseWriter, *http.Request) (*wire.Request, error)

type api struct {
	gateway  *gateway.Gateway
	identify Identify
}

// New returns the API, to be mounted at [Path].
func New(g *gateway.Gateway, identify Identify) http.Handler {
	a, router := &api{g, identify}, chi.NewRouter()
	router.Get("/approvals", handle(a, "approvals/list", a.list))
	router.Get("/approvals/{id}", handle(a, "approvals/list", a.show))
	router.Post("/approvals/{id}/approve", handle(a, "approvals/approve", a.decide(registry.Approved)))
	router.Post("/approvals/{id}/deny", handle(a, "approvals/deny", a.decide(registry.Rejected)))
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		write(w, http.StatusNotFound, Failure{"the API has no such path"})
	})
	return router
}

var statuses = map[int]int{
	wire.CodeInvalidParams: http.StatusBadRequest, wire.CodeUnauthenticated: http.StatusUnauthorized, wire.CodeForbidden: http.StatusForbidden,
	wire.CodeResourceNotFound: http.StatusNotFound, wire.CodeConflict: http.StatusConflict, wire.CodeLimited: http.StatusTooManyRequests,
	wire.CodeUnavailable: http.StatusServiceUnavailable,
}

// handle writes what serve returns. Its errors must have their audit records.
func handle[T any](a *api, method string, serve func(*http.Request, *wire.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body T
		req, err := a.identify(w, r)
		if req.Method = method; err != nil {
			err = a.gateway.Record(req, err)
		} else if body, err = serve(r, req); err == nil {
			write(w, http.StatusOK, body)
			return
		}
		e := wire.AsError(err)
		write(w, cmp.Or(statuses[e.Code], http.StatusInternalServerError), Failure{e.Message})
	}
}

func write[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", wire.TypeJSON)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body, audit.JSONOptions) // the client has gone
}

func (a *api) list(r *http.Request, req *wire.Request) (all Approvals, err error) {
	all.Approvals, err = a.gateway.Approvals(r.Context(), req)
	return all, err
}

func (a *api) show(r *http.Request, req *wire.Request) (*registry.Approval, error) {
	all, err := a.gateway.Approvals(r.Context(), req)
	if i := slices.IndexFunc(all, func(one *registry.Approval) bool { return one.ID == chi.URLParam(r, "id") }); i >= 0 {
		return all[i], nil
	}
	return nil, cmp.Or(err, error(wire.Errorf(wire.CodeResourceNotFound, "there is no such open approval, or it is not one that you may see")))
}

func (a *api) decide(state registry.ApprovalState) func(*http.Request, *wire.Request) (*registry.Approval, error) {
	return func(r *http.Request, req *wire.Request) (*registry.Approval, error) {
		const maxBody = 2 << 10
		var decision Decision
		body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
		if len(body) > 0 {
			err = errors.Join(err, json.Unmarshal(body, &decision, json.RejectUnknownMembers(true)))
		}
		if err != nil || len(body) > maxBody {
			return nil, a.gateway.Record(req, wire.Errorf(wire.CodeInvalidParams, `the body must be empty, or {"comment": "TEXT"} in up to %d bytes`, maxBody))
		}
		return a.gateway.Decide(r.Context(), req, chi.URLParam(r, "id"), state, decision.Comment)
	}
}
