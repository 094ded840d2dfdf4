// Package admin is the HTTP API for those who run and audit the gateway, and what it shares with
// the commands that do the same. openapi.yaml describes it.
package admin

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/session"
)

// Path is where the API is served.
const Path = "/admin/api"

// Failure is the body of each response that is not a success.
type Failure struct {
	Error string `json:"error"`
	// SignIn is where a browser that has no credential gets one, if the gateway signs users in.
	SignIn string `json:"signIn,omitzero"`
}

// Front is the HTTP interface that the API is a part of.
type Front interface {
	// Admit returns the request, with no caller yet, and fails if it comes from another site's page.
	Admit(w http.ResponseWriter, r *http.Request) (*wire.Request, error)
	// Identify returns the caller with an Authorization header, who can come with an error. It writes only headers.
	Identify(w http.ResponseWriter, r *http.Request, credential string) (*wire.Caller, error)
	// BaseURL returns the gateway's, as its clients have it.
	BaseURL(r *http.Request) string
}

// Options is what the API works on.
type Options struct {
	Front    Front
	Gateway  *gateway.Gateway
	Cluster  *cluster.Cluster
	Sessions *session.Store
	// Open ends when the gateway starts to drain.
	Open context.Context
}

type api struct {
	Options
	signIns *cluster.Table[signIns]
	// Each holds a place for what runs.
	scans, tails chan struct{}
}

//go:embed openapi.yaml
var description []byte

// API is the admin API.
type API struct {
	// Router is to be mounted at [Path].
	Router chi.Router
	// Enter gives a browser that has signed in with the provider its cookie, and sends it to a page of the console.
	Enter func(w http.ResponseWriter, r *http.Request, issued auth.Issued, page string) error
}

// New returns the API.
func New(options Options) API {
	a := &api{options, cluster.NewTable[signIns](options.Cluster, "console", auth.ConsoleTime), make(chan struct{}, 4), make(chan struct{}, 64)}
	router := chi.NewRouter()
	for _, route := range []struct {
		verb, path, method string
		serve              func(*call) error
	}{
		{http.MethodPost, "/session", "console/signIn", a.signIn},
		{http.MethodDelete, "/session", "console/signOut", a.signOut},
		{http.MethodGet, "/me", whoAmI, a.me},
		{http.MethodGet, "/catalog", "catalog/list", a.catalog},
		{http.MethodPost, "/tools/call", "console/call", a.try},
		{http.MethodGet, "/connections", "connections/list", a.connections},
		{http.MethodPost, "/connections/begin", "connections/begin", a.connect(config.OAuth, a.begin)},
		{http.MethodPost, "/connections/finish", "connections/add", a.connect(config.OAuth, a.finish)},
		{http.MethodPost, "/connections/token", "connections/add", a.connect(config.PersonalToken, a.enter)},
		{http.MethodPost, "/connections/remove", "connections/remove", a.disconnect},
		{http.MethodGet, "/logins", "logins/list", a.logins},
		{http.MethodDelete, "/logins/{id}", "logins/end", a.endLogin},
		{http.MethodGet, "/status", "status/show", a.status},
		{http.MethodGet, "/audit", "audit/query", a.query},
		{http.MethodGet, "/audit/counts", "audit/counts", a.counts},
		{http.MethodGet, "/audit/export", "audit/export", a.export},
		{http.MethodGet, "/audit/tail", "audit/tail", a.tail},
		{http.MethodGet, "/audit/top", "audit/top", a.top},
		{http.MethodPost, "/audit/verify", "audit/verify", a.verify},
		{http.MethodGet, "/audit/{id}", "audit/show", a.record},
		{http.MethodGet, "/sessions", "sessions/list", a.sessions},
		{http.MethodDelete, "/sessions/{id}", "sessions/end", a.endSession},
		{http.MethodGet, "/keys", "keys/list", a.keys},
		{http.MethodPost, "/keys", "keys/create", a.createKey},
		{http.MethodPost, "/keys/{id}/revoke", "keys/revoke", a.revokeKey},
		{http.MethodGet, "/blocks", "blocks/list", a.blocks},
		{http.MethodPost, "/blocks", "blocks/add", a.block},
		{http.MethodPost, "/blocks/remove", "blocks/remove", a.unblock},
		{http.MethodGet, "/changes", "pins/list", a.changes},
		{http.MethodPost, "/changes/accept", "pins/accept", a.accept},
		{http.MethodGet, "/approvals", "approvals/list", a.approvals},
		{http.MethodGet, "/approvals/{id}", "approvals/list", a.approval},
		{http.MethodPost, "/approvals/{id}/approve", "approvals/approve", a.decide(registry.Approved)},
		{http.MethodPost, "/approvals/{id}/deny", "approvals/deny", a.decide(registry.Rejected)},
	} {
		router.Method(route.verb, route.path, a.handle(route.method, route.serve))
	}
	router.Get("/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		setHeaders(w, "application/yaml")
		_, _ = w.Write(description)
	})
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		write(w, http.StatusNotFound, Failure{Error: "the API has no such path: see " + Path + "/openapi.yaml"})
	})
	notAllowed := func(w http.ResponseWriter, r *http.Request) {
		write(w, http.StatusMethodNotAllowed, Failure{Error: "this path does not take " + r.Method + ": see " + Path + "/openapi.yaml"})
	}
	router.MethodNotAllowed(notAllowed)
	router.Get("/audit/verify", notAllowed) // which is not a record's id
	return API{router, a.enterConsole}
}

// call is one request to the API, whose caller is known.
type call struct {
	gateway *gateway.Gateway
	w       http.ResponseWriter
	r       *http.Request
	req     *wire.Request
	query   url.Values
	// recorded says that the gateway has been given the request, and so has written its audit record.
	recorded bool
	stream   *stream // nil until a response that comes in parts has begun
}

var statuses = map[int]int{
	wire.CodeInvalidParams: http.StatusBadRequest, wire.CodeUnauthenticated: http.StatusUnauthorized, wire.CodeForbidden: http.StatusForbidden,
	wire.CodeResourceNotFound: http.StatusNotFound, wire.CodeConflict: http.StatusConflict, wire.CodeLimited: http.StatusTooManyRequests,
	wire.CodeUnavailable: http.StatusServiceUnavailable,
}

// handle finds the caller, and records and writes each error.
func (a *api) handle(method string, serve func(*call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{gateway: a.Gateway, w: w, r: r}
		var err error
		var credential string
		if c.req, err = a.Front.Admit(w, r); err == nil {
			credential, err = a.credential(c)
		}
		if c.req.Method, c.req.Client.Name = method, clientName(r); err == nil {
			c.req.Caller, err = a.Front.Identify(w, r, credential)
			c.recorded = err != nil && method == whoAmI && credential == "" // as each visit to the console begins
		}
		if err == nil {
			c.query, err = parseQuery(r.URL.RawQuery)
		}
		if err == nil {
			if err = serve(c); err == nil {
				return
			}
		}
		if !c.recorded {
			err = a.Gateway.Record(c.req, err)
		}
		if e := wire.AsError(err); c.stream != nil {
			c.stream.fail(e)
		} else {
			failure := Failure{Error: e.Message}
			if e.Code == wire.CodeUnauthenticated || method == whoAmI {
				failure.SignIn = signInURL(a.Gateway.Config())
			}
			write(w, cmp.Or(statuses[e.Code], http.StatusInternalServerError), failure)
		}
	}
}

func parseQuery(text string) (url.Values, error) {
	const longest = 4 << 10 // it goes into the audit log whole
	if len(text) > longest {
		return nil, invalid("the URL's query is longer than %d bytes", longest)
	}
	query, err := url.ParseQuery(text)
	if err != nil {
		return nil, invalid("the URL's query cannot be read: %v", err)
	}
	return query, nil
}

func clientName(r *http.Request) string {
	if _, err := r.Cookie(cookieName); err == nil {
		return "console"
	}
	return wire.AgentName(r.UserAgent())
}

func invalid(format string, args ...any) error {
	return wire.Errorf(wire.CodeInvalidParams, format, args...)
}

func notFound(format string, args ...any) error {
	return wire.Errorf(wire.CodeResourceNotFound, format, args...)
}

var (
	readRecords = []config.Permission{config.ReadRecords}
	administer  = []config.Permission{config.Administer}
)

// act is [gateway.Gateway.Act]. Without details it records the query.
func (c *call) act(a gateway.Action, do func(context.Context) error) error {
	if c.recorded = true; a.Details == nil && len(c.query) > 0 {
		a.Details = details(Parameters(c.query))
	}
	return c.gateway.Act(c.r.Context(), c.req, a, do)
}

// Parameters returns a query as an audit record has it.
func Parameters(query url.Values) map[string]string {
	parameters := map[string]string{}
	for name := range query {
		parameters[name] = query.Get(name)
	}
	return parameters
}

// answer writes what do returns, once the action is recorded.
func answer[T any](c *call, a gateway.Action, do func(context.Context) (T, error)) error {
	var body T
	err := c.act(a, func(ctx context.Context) (err error) {
		body, err = do(ctx)
		return err
	})
	if err == nil {
		write(c.w, http.StatusOK, body)
	}
	return err
}

func (c *call) may(permission config.Permission) bool {
	return c.gateway.Permit(c.req.Caller, permission) == nil
}

// name returns the caller's for a key, a block or an approval.
func (c *call) name() string { return cmp.Or(c.req.Caller.Email, c.req.Caller.Subject) }

func details[T any](value T) wire.Value {
	text, _ := json.Marshal(value, audit.JSONOptions, json.Deterministic(true)) // it has no type that cannot be
	return text
}

func (c *call) readBody(limit int64) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, invalid("the body is larger than %d bytes", limit)
	} else if err != nil {
		return nil, invalid("the body ended early")
	}
	return body, nil
}

// read takes the body for a caller who has the permissions. An empty one has no members.
func read[T any](c *call, needs []config.Permission) (body T, _ error) {
	if err := c.gateway.Permit(c.req.Caller, needs...); err != nil {
		return body, err
	}
	text, err := c.readBody(64 << 10)
	if len(text) > 0 {
		if err := json.Unmarshal(text, &body, json.RejectUnknownMembers(true)); err != nil {
			return body, invalid("the body is not as %s/openapi.yaml has it: %v", Path, err)
		}
	}
	return body, err
}

func setHeaders(w http.ResponseWriter, contentType string) {
	h := w.Header()
	h.Set("Content-Type", contentType)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
}

func write[T any](w http.ResponseWriter, status int, body T) {
	setHeaders(w, wire.TypeJSON)
	w.WriteHeader(status)
	_ = json.MarshalWrite(patientWriter{w: w}, body, audit.JSONOptions) // the client has gone
}
