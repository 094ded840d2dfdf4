package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

// Prepare has a caller's own credential for a server ready, or says why it cannot be.
// Only the replica that has taken their request may be able to get it.
func (s *Server) Prepare(ctx context.Context, caller *wire.Caller) error {
	if s == nil || !s.config.Auth.Personal() {
		return nil
	}
	_, err := s.token(ctx, oauth.Use{Server: s.config, User: caller.User(), Caller: caller}, "")
	return err
}

// Unconnected fails if the server waits for someone to connect its shared account.
func (s *Server) Unconnected(ctx context.Context) error {
	if s == nil || !s.config.Auth.Connects() || s.config.Auth.Personal() {
		return nil
	}
	_, err := s.token(ctx, oauth.Use{Server: s.config}, "")
	return err
}

// ConnectionID is [oauth.Broker.ConnectionID].
func (s *Server) ConnectionID(ctx context.Context, user wire.Owner) string {
	if s == nil {
		return ""
	}
	return s.pool.broker.ConnectionID(ctx, s.config, user)
}

func (s *Server) token(ctx context.Context, use oauth.Use, refused string) (string, error) {
	token, err := s.pool.broker.Token(ctx, use, refused)
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Fault() {
		s.noteTrouble(s.describe(e))
	}
	return token, err
}

// midway returns an error for a call that its server has begun. It must not seem not to have run, or it would be made again.
func midway(err error) error {
	if oauth.NeedsConnecting(err) {
		return &fault{what: "stopped taking the account's token during the call: outcome unknown", outcome: wire.OutcomeUnknown}
	}
	return err
}

// authorized is [Server.authorized] with the link's credential. caller is nil for a request of the gateway's own.
func (r *remote) authorized(ctx context.Context, caller *wire.Caller, header http.Header, send func() (*http.Response, error)) (*http.Response, error) {
	s, l, greeted := r.server, r.in.link, r.in.greeting.Load().received
	// What ends a session goes with that session's token: by now there may be none, or another account's.
	if last := r.in.token.Load(); last != nil && l.ctx.Err() != nil {
		header[s.config.Auth.Header] = []string{*s.config.Auth.Prefix + *last}
		return send()
	}
	use := oauth.Use{Server: s.config, User: l.owner.User(), Caller: cmp.Or(caller, l.caller.Load())}
	return s.authorized(ctx, use, header, greeted, func(token string) (*http.Response, bool, error) { // some servers greet anyone
		r.in.use(token)
		resp, err := send()
		return resp, err == nil && (resp.Request.Method == http.MethodPost || !greeted), err // and some refuse every later GET
	})
}

// authorized has send make a request with a credential, and once more with a new one if that is refused. A request that
// gets a 401 has not run. proves says that a success shows the credential to be good, and telling that a refusal shows it to be bad.
func (s *Server) authorized(
	ctx context.Context, use oauth.Use, header http.Header, proves bool, send func(token string) (_ *http.Response, telling bool, _ error),
) (*http.Response, error) {
	auth := s.config.Auth
	token, err := s.token(ctx, use, "")
	for again := true; err == nil; again = false {
		header[auth.Header] = []string{*auth.Prefix + token}
		resp, telling, instead := send(token)
		switch refused := token; {
		case instead != nil:
			return nil, instead
		case resp.StatusCode == http.StatusForbidden && telling:
			instead = s.pool.broker.Lacking(ctx, use, resp.Header)
		case resp.StatusCode == http.StatusUnauthorized:
			if again {
				if token, err = s.token(ctx, use, refused); token != refused {
					drain(resp.Body)
					continue
				}
			}
			if auth.Connects() && telling {
				s.pool.broker.Heard(ctx, use, refused, true)
				instead = oauth.NotConnected(s.config, oauth.Refused)
			}
		case auth.Connects() && resp.StatusCode < http.StatusMultipleChoices && proves:
			s.pool.broker.Heard(ctx, use, token, false)
		}
		if instead != nil {
			drain(resp.Body)
			return nil, instead
		}
		return resp, nil
	}
	return nil, err
}

// use notes the token that the instance's server is given.
func (in *instance) use(token string) {
	if last := in.token.Load(); last == nil || *last != token {
		in.token.Store(new(token))
	}
}

// hide takes that token out of what a server has said, before it is logged or recorded.
func (in *instance) hide(text []byte) []byte {
	if token := in.token.Load(); token != nil && len(*token) >= redact.Shortest && bytes.Contains(text, []byte(*token)) {
		return bytes.ReplaceAll(text, []byte(*token), []byte(redact.Mask))
	}
	return text
}

// hideIn is hide for a server's error.
func (in *instance) hideIn(e *wire.Error) *wire.Error {
	if in.token.Load() == nil {
		return e
	}
	return wire.ParseError(in.hide(e.Received.Value()))
}

// environment returns the variable that gives a child process its user's token, if it takes one.
func (in *instance) environment() ([]string, error) {
	s := in.link.server
	if s.config.Auth == nil {
		return nil, nil
	}
	token, err := s.token(in.ctx, oauth.Use{Server: s.config, User: in.link.owner.User()}, "")
	in.use(token)
	return []string{s.config.Auth.Env + "=" + *s.config.Auth.Prefix + token}, err
}

// accountChanged ends what a server has for an account that was connected anew, or removed. user is zero for a shared one.
func (p *Pool) accountChanged(key string, user wire.Owner) {
	s := p.Server(key)
	if s == nil {
		return
	}
	p.end(slices.DeleteFunc(p.privateLinks(), func(l *link) bool { return l.server != s || user != wire.Owner{} && l.owner.User() != user }))
	if user != (wire.Owner{}) {
		s.relist(user)
	} else if in := s.common.current(); in != nil {
		in.end(errors.New("its shared account has changed"))
	}
	s.hurry.Raise()
}
