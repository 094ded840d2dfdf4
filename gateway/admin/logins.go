package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// Logins is the clients and browsers that are signed in, the most recently renewed first.
type Logins struct {
	Logins []Login `json:"logins"`
}

// Login is one, without its tokens.
type Login struct {
	ID          string    `json:"id"`
	Issuer      string    `json:"issuer"`
	Subject     string    `json:"subject"`
	Email       string    `json:"email,omitzero"`
	Client      string    `json:"client,omitzero"` // empty for the console
	RedirectURI string    `json:"redirectUri,omitzero"`
	Profile     string    `json:"profile,omitzero"`
	Created     time.Time `json:"created"`
	Renewed     time.Time `json:"renewed"`
}

func describeLogin(l *auth.Login) Login {
	return Login{l.ID, l.Issuer, l.Subject, l.Email, l.Grant.Name, l.Grant.Redirect, l.Grant.Profile, l.Created, l.Renewed}
}

func (a *api) logins(c *call) error {
	action, everyone := gateway.Action{Routine: true}, c.query.Get("all") == "true"
	if everyone {
		action.Needs = administer
	}
	return answer(c, action, func(ctx context.Context) (all Logins, err error) {
		_, authenticator := a.Gateway.Access()
		var stored []*auth.Login
		if everyone {
			stored, err = authenticator.Logins().All(ctx)
		} else {
			stored, err = authenticator.Logins().Of(ctx, c.req.Caller.User())
		}
		for _, l := range stored {
			if l.Generation > 0 {
				all.Logins = append(all.Logins, describeLogin(l))
			}
		}
		slices.SortFunc(all.Logins, func(a, b Login) int { return b.Renewed.Compare(a.Renewed) })
		return all, err
	})
}

func (a *api) endLogin(c *call) error {
	id := chi.URLParam(c.r, "id")
	_, authenticator := a.Gateway.Access()
	l, err := authenticator.Logins().Get(c.r.Context(), id)
	if errors.Is(err, registry.ErrNotFound) || err == nil && l.Filing().Owner != c.req.Caller.User() && !c.may(config.Administer) {
		return notFound("there is no sign-in %+.40q: it may have ended", id)
	} else if err != nil {
		return err
	}
	return answer(c, gateway.Action{Name: id, Details: details(describeLogin(l))}, func(ctx context.Context) (Login, error) {
		return describeLogin(l), authenticator.End(context.WithoutCancel(ctx), l) // which may be the caller's own
	})
}
