// Package login is the gateway's OAuth authorization server: what MCP clients and browsers
// talk to in order to sign in. It keeps nothing for a stranger, so that none can fill a store.
package login

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/schema"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// The paths, under the gateway's URL.
const (
	// CallbackPath is the redirect URI that the provider must know.
	CallbackPath = "/oauth/callback"
	// ConsolePath signs a browser in to the console. Its parameter "to" is the page to go on with.
	ConsolePath = "/oauth/console"

	authorizePath = "/oauth/authorize"
	consentPath   = "/oauth/consent"
	tokenPath     = "/oauth/token"
	revokePath    = "/oauth/revoke"
	registerPath  = "/oauth/register"
)

// maxRequest bounds a request's body, and its query.
const maxRequest = 32 << 10

// Options is what the server works on.
type Options struct {
	Gateway *gateway.Gateway
	Secrets seal.Secrets
	// Begin returns a request with no caller, and fails if it has not come to the gateway's own host.
	Begin func(http.ResponseWriter, *http.Request) (*wire.Request, error)
	// EnterConsole gives a browser the console's cookie for a login, and sends it to a page there.
	EnterConsole func(w http.ResponseWriter, r *http.Request, issued auth.Issued, page string) error
}

type server struct {
	Options
	flows     *seal.Box[flow]
	documents *documents
	decoder   *schema.Decoder
}

// Route adds the server's paths. They are not found while the config has no auth.signIn.
func Route(router chi.Router, options Options) {
	s := &server{options, seal.NewBox[flow](options.Secrets, seal.SignIns), newDocuments(), schema.NewDecoder()}
	s.decoder.IgnoreUnknownKeys(true)
	for _, path := range []string{authserver.OAuthPath, authserver.OpenIDPath} {
		router.Handle(path, s.forClients(http.MethodGet, "oauth/metadata", (*call).metadata))
		router.Handle(path+"/*", s.forClients(http.MethodGet, "oauth/metadata", (*call).metadata))
	}
	router.Handle(registerPath, s.forClients(http.MethodPost, "oauth/register", (*call).register))
	router.Handle(tokenPath, s.forClients(http.MethodPost, "oauth/token", (*call).token))
	router.Handle(revokePath, s.forClients(http.MethodPost, "oauth/revoke", (*call).revoke))
	router.Get(authorizePath, s.handle("oauth/authorize", (*call).authorize, (*call).showError))
	router.Post(consentPath, s.handle("oauth/authorize", (*call).consent, (*call).showError))
	router.Get(ConsolePath, s.handle("oauth/authorize", (*call).console, (*call).showError))
	router.Get(CallbackPath, s.handle("oauth/signIn", (*call).callback, (*call).showError))
}

// call is one request, with the config that it began under.
type call struct {
	*server
	w      http.ResponseWriter
	r      *http.Request
	req    *wire.Request
	config *config.Config
	auth   *auth.Authenticator
	// back is set once an error can be sent to the client's redirect URI.
	back *flow
	// named is the sign-in that a token claims to be of, which is all that is known of one that has ended.
	named string
}

// handle records each error, and has fail write it.
func (s *server) handle(method string, serve func(*call) error, fail func(*call, *oidc.Error, int)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{server: s, w: w, r: r}
		if c.config, c.auth = s.Gateway.Access(); c.config.Auth.SignIn == nil {
			http.Error(w, "Not found: this gateway does not sign users in (auth.signIn).", http.StatusNotFound)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
		var err error
		if c.req, err = s.Begin(w, r); err == nil && len(r.URL.RawQuery) > maxRequest {
			err = invalid("the URL is too long")
		}
		if c.req.Method = method; err == nil {
			err = serve(c)
		}
		if err != nil {
			answer, status, recorded := translate(err)
			answer.Description = s.Gateway.RecordOwn(c.req, gateway.Action{Name: c.named}, recorded).Error()
			fail(c, answer, status)
		}
	}
}

// forClients is handle for what programs call. It uses no cookie, so any page may call it too.
func (s *server) forClients(verb, method string, serve func(*call) error) http.Handler {
	handler := s.handle(method, serve, (*call).writeError)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Allow-Headers", "*, Authorization")
		switch w.Header().Set("Allow", verb); r.Method {
		case verb:
			handler(w, r)
		case http.MethodOptions:
			w.WriteHeader(http.StatusNoContent)
		default:
			http.Error(w, "This path takes only "+verb+".", http.StatusMethodNotAllowed)
		}
	})
}

func invalid(format string, args ...any) error {
	return oidc.ErrInvalidRequest().WithDescription(format, args...)
}

// translate returns an error as OAuth has it, with its HTTP status, and as the audit log has it.
func translate(err error) (*oidc.Error, int, error) {
	if e, ok := errors.AsType[*oidc.Error](err); ok {
		status, reason := http.StatusBadRequest, e.Description
		if e.ErrorType == oidc.InvalidClient {
			status = http.StatusUnauthorized
		}
		if e.Parent != nil {
			reason += ": " + e.Parent.Error()
		}
		return e, status, wire.Errorf(wire.CodeInvalidRequest, "%s", e.Description).Because(wire.OutcomeDenied, reason)
	}
	e, known := errors.AsType[*wire.Error](err)
	if !known {
		e = wire.Errorf(wire.CodeUnauthenticated, "%v", err).Because(wire.OutcomeDenied, "")
	}
	if e.Code == wire.CodeUnauthenticated || e.Code == wire.CodeForbidden {
		return oidc.ErrInvalidGrant(), http.StatusBadRequest, e
	}
	// A client keeps its tokens, and tries again.
	return &oidc.Error{ErrorType: "temporarily_unavailable"}, http.StatusServiceUnavailable, e
}

// note takes what a login has given into the request's record.
func (c *call) note(issued auth.Issued) {
	if c.req.Caller = issued.Caller; issued.Grant.Name != "" {
		c.req.Client.Name, c.req.Profile = issued.Grant.Name, issued.Grant.Profile
	}
}

func write[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", wire.TypeJSON)
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body) // the client has gone
}

func (c *call) writeError(e *oidc.Error, status int) {
	if _, _, basic := c.r.BasicAuth(); basic && status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", `Basic realm="`+wire.Product+`"`)
	}
	e.Description = strings.ToValidUTF8(e.Description, "?")
	write(c.w, status, e)
}

// profileOf returns the profile that a client names as its resource (RFC 8707), or "" for the whole
// gateway. Any name is taken, so that strangers learn none.
func (c *call) profileOf(resources []string) (string, error) {
	if len(resources) == 0 {
		return "", nil
	}
	base, _ := url.Parse(c.config.BaseURL)
	u, err := url.Parse(resources[0])
	refusal := oidc.ErrInvalidTarget().WithDescription("the resource must be one endpoint of this gateway, such as %s/mcp", c.config.BaseURL)
	if err != nil || len(resources) > 1 || u.Fragment != "" || !sameOrigin(u, base) {
		return "", refusal
	}
	path, inside := strings.CutPrefix(strings.TrimSuffix(u.Path, "/"), base.Path)
	_, name, known := wire.SplitEndpoint(cmp.Or(path, wire.PathMCP))
	if !inside || !known || name != "" && !config.ValidName.MatchString(name) {
		return "", refusal
	}
	return name, nil
}

func sameOrigin(a, b *url.URL) bool {
	onLoopback := config.IsLoopback(a.Hostname()) && config.IsLoopback(b.Hostname()) && a.Scheme == b.Scheme && a.Port() == b.Port()
	return onLoopback || outbound.Origin(a.String()) == outbound.Origin(b.String())
}
