package oauth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// assumedLife is that of a token which comes with none. None is used for longer than longestLife.
	assumedLife, longestLife = 5 * time.Minute, time.Hour
	// maxMinted is how many of a user's credentials can have a token for one server at once.
	maxMinted = 8
)

// minted is a token that can be had again without its user. It is a stored format.
type minted struct {
	Tokens authserver.Tokens
	Config string // a digest of the server's
	For    string // which of the user's credentials

	auth   *config.Credential // whose digest Config is
	caller *wire.Caller
}

// credentialOf tells a user's credentials apart, since each may carry other roles or scopes.
func credentialOf(u Use) string {
	if u.Caller == nil || !u.Server.Auth.Personal() {
		return ""
	}
	return fmt.Sprint(u.Caller.CredentialID, " ", u.Caller.Expires.Unix(), " ", u.Caller.Roles)
}

func (a *account) find(u Use) (none minted) {
	if tokens := a.tokens.Load(); tokens != nil {
		for _, m := range *tokens {
			if m.auth == u.Server.Auth && (u.Caller == m.caller || m.For == credentialOf(u)) {
				return m
			}
		}
	}
	return none
}

func (b *Broker) mint(ctx context.Context, a *account, u Use, refused string) (string, error) {
	if m := a.find(u); m.Tokens.Serves(refused) {
		return m.Tokens.Access, nil
	} else if err := a.lock(ctx); err != nil {
		return "", err
	}
	defer a.unlock()
	old := a.find(u)
	if old.Tokens.Serves(refused) {
		return old.Tokens.Access, nil
	}
	text, _ := json.Marshal([]any{u.Server.URL, u.Server.Auth}, json.Deterministic(true)) // it has no type that cannot be
	m, err := minted{Config: fmt.Sprintf("%.16x", sha256.Sum256(text)), For: credentialOf(u)}, error(nil)
	// Another replica may have it, and may be the only one that can get it. Without Redis each gets its own.
	var known cluster.Row[minted]
	shared := u.Server.Auth.Type != config.SignedJWT
	if shared {
		known, _ = b.minted.Get(a.id() + m.For)
	}
	if known.Value.Config == m.Config && known.Value.Tokens.Serves(refused) {
		m = known.Value
	} else if err = a.failed(m.For); err == nil {
		if m.Tokens, err = b.obtain(ctx, u); err == nil {
			if m.Tokens.Forced = refused != ""; shared {
				_ = b.minted.Put(a.id()+m.For, &m)
			}
		} else if ctx.Err() == nil {
			a.failure.Store(&failure{unobtainable(u.Server, err), m.For, time.Now()})
		}
	}
	if err != nil && old.Tokens.Valid() && refused == "" {
		return old.Tokens.Access, nil
	} else if err != nil {
		return "", unobtainable(u.Server, err)
	}
	m.auth, m.caller = u.Server.Auth, u.Caller
	tokens := []minted{m}
	if others := a.tokens.Load(); others != nil {
		tokens = append(tokens, slices.DeleteFunc(slices.Clone(*others), func(o minted) bool { return o.For == m.For || !o.Tokens.Valid() })...)
	}
	a.tokens.Store(new(tokens[:min(len(tokens), maxMinted)]))
	return m.Tokens.Access, nil
}

const tokenTypes = "urn:ietf:params:oauth:token-type:"

func (b *Broker) obtain(ctx context.Context, u Use) (t authserver.Tokens, err error) {
	s, c := u.Server, u.Server.Auth
	if c.Personal() && (u.Caller == nil || !u.Caller.Expires.IsZero() && time.Since(u.Caller.Expires) > s.Timeout) {
		return t, errors.New("its user has made no request of late")
	} else if c.Type == config.SignedJWT {
		return b.sign(u.Caller, cmp.Or(c.Audience, resourceOf(s)))
	}
	found, err := discover(ctx, s)
	if err != nil {
		return t, err
	}
	client, err := b.client(ctx, s, found, false)
	if err != nil {
		return t, err
	}
	pairs := []string{"grant_type", "client_credentials", "scope", strings.Join(found.scopes, " "), "resource", found.resource, "audience", c.Audience}
	if c.Type == config.TokenExchange {
		subject, kind, err := b.subjectToken(ctx, u, found.server)
		if err != nil {
			return t, err
		}
		pairs = append(pairs, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token", subject,
			"subject_token_type", cmp.Or(c.Parameters["subject_token_type"], tokenTypes+kind))
	}
	form := authserver.Form(c.Parameters, pairs...)
	if t, err = client.Token(ctx, found.web, form); err != nil {
		return t, fmt.Errorf("its authorization server: %w", err)
	} else if t.Access == form.Get("subject_token") {
		return t, errors.New("its authorization server has given back the caller's own token, which is never passed on")
	}
	if t.Refresh = ""; t.Expires.IsZero() {
		t.Expires = t.Issued.Add(assumedLife)
	} else if t.Expires.Sub(t.Issued) > longestLife {
		t.Expires = t.Issued.Add(longestLife)
	}
	return t, nil
}

// subjectToken returns what stands for the caller in a token exchange (RFC 8693), and its type.
func (b *Broker) subjectToken(ctx context.Context, u Use, to *authserver.Metadata) (token, kind string, err error) {
	if u.Server.Auth.SubjectToken == config.GatewayToken {
		signed, err := b.sign(u.Caller, cmp.Or(to.Issuer, to.Token))
		return signed.Access, "jwt", err
	} else if u.Caller.Issuer != u.Server.Auth.Provider {
		return "", "", wire.Failuref(wire.OutcomeDenied, "server %s takes only users of the identity provider %s, and you have come with another credential", u.Server.Key, u.Server.Auth.Provider)
	}
	if token, err = b.ProviderToken(ctx, u.Caller); err == nil && token == "" {
		err = errors.New("the caller's token is at another replica")
	}
	return token, "access_token", err
}
