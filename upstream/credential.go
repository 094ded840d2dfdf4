package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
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

// authorized has send make a request with the link's credential, and once more with a new one if
// that is refused. A request that gets a 401 has not run. caller may be nil.
func (r *remote) authorized(ctx context.Context, caller *wire.Caller, header http.Header, send func() (*http.Response, error)) (*http.Response, error) {
	s := r.server
	auth, use := s.config.Auth, oauth.Use{Server: s.config, User: r.in.link.owner.User(), Caller: caller}
	token, err := s.token(ctx, use, "")
	for again := true; err == nil; again = false {
		header[auth.Header] = []string{*auth.Prefix + token}
		var resp *http.Response
		if resp, err = send(); err != nil || resp.StatusCode < http.StatusBadRequest {
			return resp, err
		}
		mask(resp, token)
		switch refused := token; {
		case resp.StatusCode == http.StatusForbidden:
			if err := s.pool.broker.Lacking(ctx, use, resp.Header); err != nil && resp.Request.Method == http.MethodPost {
				return nil, err
			}
		case resp.StatusCode != http.StatusUnauthorized:
		default:
			if again {
				if token, err = s.token(ctx, use, refused); token != refused {
					continue
				}
			}
			if auth.Connects() && resp.Request.Method == http.MethodPost { // some refuse every GET so
				return nil, oauth.NotConnected(s.config, oauth.Refused)
			}
		}
		return resp, nil
	}
	return nil, err
}

// mask takes a token out of the body of a refusal, which goes into the log. The body needs no closing then.
func mask(resp *http.Response, token string) {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusal))
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(token), []byte(redact.Mask))))
}

// environment returns the variable that gives a child process its user's token, if it takes one, and
// what masks all the secrets that the process has.
func (l *link) environment(ctx context.Context) (env []string, scrub func(string) string, _ error) {
	s := l.server
	if s.config.Auth == nil {
		return nil, s.scrub, nil
	}
	token, err := s.token(ctx, oauth.Use{Server: s.config, User: l.owner.User()}, "")
	return []string{s.config.Auth.Env + "=" + *s.config.Auth.Prefix + token}, redact.Known(append([]string{token}, s.config.Secrets...)), err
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
}
