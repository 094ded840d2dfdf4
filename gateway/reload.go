package gateway

import (
	"reflect"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/llm"
	"github.com/mcpgateway/mcp-gateway/internal/search"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// setup is what one config makes. It never changes.
type setup struct {
	*config.Config
	policy   *policy.Policy
	auth     *auth.Authenticator
	model    *llm.Model       // nil unless one is configured
	embedder *search.Embedder // likewise
	// personal says that users reach some server with a credential of their own.
	personal bool
}

func (g *Gateway) newSetup(c *config.Config, previous *setup) *setup {
	s := &setup{Config: c, policy: policy.New(c)}
	s.auth = auth.New(c, s.policy, g.secrets, g.registry, previous.auth)
	s.auth.Ended = func(l *auth.Login, why string) {
		_ = g.Event(audit.Call{Method: "oauth/revoke", Name: l.Subject, CredentialID: l.ID, Client: l.Grant.Name}, why, nil) // it has ended all the same
	}
	s.personal = slices.ContainsFunc(c.SortedServers(), func(s *config.Server) bool { return s.Auth.Personal() })
	if c.LLM.URL != "" {
		s.model = llm.New(c.LLM, g.cluster)
	}
	if previous.embedder != nil && previous.Embeddings == c.Embeddings {
		s.embedder = previous.embedder // with the vectors that it has
	} else if c.Embeddings.URL != "" {
		s.embedder = search.NewEmbedder(g.ctx, llm.Embed(c.Embeddings), c.Embeddings.Timeout)
	}
	return s
}

func (g *Gateway) now() *setup { return g.setup.Load() }

// Config returns the one in use.
func (g *Gateway) Config() *config.Config { return g.now().Config }

// Access returns the config in use with its authenticator.
func (g *Gateway) Access() (*config.Config, *auth.Authenticator) {
	now := g.now()
	return now.Config, now.auth
}

// Identify is [auth.Authenticator.Identify] by the config in use.
func (g *Gateway) Identify(header string, direct bool) (*wire.Caller, error) {
	return g.now().auth.Identify(header, direct)
}

// Configure puts another config in force, and takes it over. Calls must not overlap.
func (g *Gateway) Configure(c *config.Config) {
	before := g.now()
	for key, s := range c.Servers {
		if reflect.DeepEqual(s, before.Servers[key]) {
			c.Servers[key] = before.Servers[key]
		}
	}
	s := g.newSetup(c, before)
	g.log.Configure(c.Audit)
	g.setup.Store(s)
	g.catalog.Configure(c, s.policy)
	g.pool.Configure(c)
	g.reviewAll()
}

// Event records something that the gateway has done or seen by itself.
func (g *Gateway) Event(call audit.Call, note string, err error) error {
	call.Time, call.Issuer, call.Own = time.Now(), config.OwnIssuer, true
	end := audit.End{Outcome: wire.OutcomeOK, Reason: note}
	if err != nil {
		end = audit.End{Outcome: wire.OutcomeError, Reason: err.Error()}
	}
	_, err = g.log.Record(call, end)
	return err
}
