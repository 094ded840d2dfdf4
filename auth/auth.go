// Package auth works out who is calling.
package auth

import (
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// maxCached bounds the tokens whose signatures need not be checked again.
const maxCached = 20_000

// Authenticator turns credentials into callers, by one config. It is safe for concurrent use.
type Authenticator struct {
	// Ended, which is set before any use, is told of a sign-in that the gateway has ended outside any step of it.
	Ended func(l *Login, why string)

	config   *config.Config
	policy   *policy.Policy
	keys     seal.Keys
	registry *registry.Mirror
	keySets  map[string]*keySet // by issuer
	signIn   *SignIn            // nil if there is none
	logins   *registry.Vault[Login]
	stubs    *seal.Box[stub]

	anonymous *wire.Caller // nil if a token is required

	mu       sync.RWMutex
	verified map[string]verified
}

// verified is a token whose signature is good.
type verified struct {
	caller *wire.Caller
	from   *keySet // nil for the gateway's own
	keys   *keys   // as they were then
}

// New returns the Authenticator that a config describes, and starts to fetch its issuers' keys.
// Those that previous, which may be nil, has fetched are kept.
func New(c *config.Config, rules *policy.Policy, secrets seal.Secrets, mirror *registry.Mirror, previous *Authenticator) *Authenticator {
	a := &Authenticator{
		config: c, policy: rules, keys: secrets.Keys(seal.Tokens), registry: mirror,
		keySets: map[string]*keySet{}, verified: map[string]verified{},
		logins: registry.NewVault[Login](mirror.Store, "login"), stubs: seal.NewBox[stub](secrets, seal.Logins),
	}
	if c.Auth.SignIn != nil {
		a.signIn = newSignIn(c.Auth.SignIn)
	}
	for _, issuer := range c.Auth.Issuers {
		set := newKeySet(&issuer)
		if previous != nil {
			set = set.succeed(previous.keySets[issuer.Issuer])
		}
		a.keySets[issuer.Issuer] = set
		set.refreshUnlessTried()
	}
	if caller, err := Describe(c, config.Anonymous, nil); err == nil {
		a.anonymous = rules.Assign(caller)
	}
	return a
}

// ErrNoToken is the error for a request with no credential at all.
var ErrNoToken = errors.New("no token was sent in an Authorization header")

// Identify returns the caller behind an Authorization header. direct says that the
// request did not come through a proxy, which an anonymous caller's must not.
//
// An error never quotes the credential. It is a [*ScopeError] or a [*wire.Error] if a new
// token of the same kind would not help. It comes with a caller when the token is
// genuine, so that the refusal can be recorded under their name.
func (a *Authenticator) Identify(header string, direct bool) (*wire.Caller, error) {
	if header == "" {
		if a.anonymous != nil && direct {
			return a.anonymous, a.Admit(a.anonymous)
		}
		return nil, ErrNoToken
	}
	scheme, token, _ := strings.Cut(header, " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") {
		return nil, errors.New("the Authorization header must be the word Bearer, a space and the token")
	}
	a.mu.RLock()
	v := a.verified[token]
	a.mu.RUnlock()
	if v.caller == nil || !time.Now().Before(v.caller.Expires) || v.from != nil && v.from.current() != v.keys {
		var err error
		if v, err = a.verify(token); err != nil {
			return v.caller, err
		}
		v.caller = a.policy.Assign(v.caller)
		if roles := a.policy.Misnamed(v.caller); len(roles) > 0 {
			slog.Warn("a user does not have the roles whose members name their email address: name their subject", "roles", roles, "subject", v.caller.Subject)
		}
		if token = strings.Clone(token); v.from != nil { // and not the header around it
			v.caller.Token = token
		}
		a.remember(token, v)
		a.registry.Saw(v.caller)
	}
	return v.caller, a.Admit(v.caller)
}

func (a *Authenticator) verify(token string) (v verified, err error) {
	if id, isKey := registry.KeyID(token); isKey {
		v.caller, err = a.verifyKey(id, token)
		return v, err
	} else if id, _ := loginID(token); id != "" {
		v.caller, err = a.verifyLogin(token)
		return v, err
	}
	return a.verifyJWT(token)
}

func (a *Authenticator) remember(token string, v verified) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.verified) >= maxCached {
		// Maps range in random order, so this forgets a random half.
		maps.DeleteFunc(a.verified, func(string, verified) bool { return len(a.verified) > maxCached/2 })
	}
	a.verified[token] = v
}

// Admit fails for a caller who is blocked, or whose key or sign-in is revoked.
func (a *Authenticator) Admit(c *wire.Caller) error {
	state, err := a.registry.Current()
	if err != nil {
		return err
	}
	return Admit(state, c)
}

// Reason returns a refusal as the audit log has it.
func Reason(refusal error) string {
	if e, ok := errors.AsType[*wire.Error](refusal); ok && e.Reason != "" {
		return e.Reason
	}
	return refusal.Error()
}

var errRevoked = errors.New("the API key is revoked")

// Admit is [Authenticator.Admit] for a given state.
func Admit(state *registry.State, c *wire.Caller) error {
	switch b := state.CallerBlock(c); {
	case b != nil && b.Kind == registry.TokenBlock:
		return wire.Errorf(wire.CodeUnauthenticated, "an administrator has blocked the token").Because(wire.OutcomeUnauthenticated, b.Why())
	case b != nil:
		return wire.Errorf(wire.CodeForbidden, "an administrator has blocked your access").Because(wire.OutcomeDenied, b.Why())
	case state.Revoked(c.CredentialID):
		return errLoginEnded
	case c.Issuer == config.OwnIssuer && registry.IsKeyID(c.CredentialID):
		if key := state.Key(c.CredentialID); key == nil || !key.Revoked.IsZero() {
			return errRevoked
		}
	}
	return nil
}

// Probe fetches an issuer's keys once.
func Probe(issuer *config.Issuer) error {
	set := newKeySet(issuer)
	<-set.refresh()
	return set.problem()
}
