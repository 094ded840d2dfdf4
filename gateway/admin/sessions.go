package admin

import (
	"context"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/session"
)

// Sessions is those of legacy clients, the most recently used first.
type Sessions struct {
	Sessions []Session `json:"sessions"`
	More     bool      `json:"more"`
}

// Session is one, with its user's address as last seen.
type Session struct {
	session.Summary
	Email string `json:"email"`
}

func (a *api) sessions(c *call) error {
	return answer(c, gateway.Action{Needs: administer, Routine: true}, func(ctx context.Context) (all Sessions, _ error) {
		ctx, cancel := context.WithTimeout(ctx, registry.Timeout)
		defer cancel()
		users, _ := a.Gateway.Registry().Users(ctx) // without the database there are no addresses
		var search session.Search
		if name := c.query.Get("user"); name != "" {
			search.Subjects = []string{name}
			for _, u := range UsersNamed(users, name, "") {
				search.Subjects = append(search.Subjects, u.Subject)
			}
		}
		emails := map[wire.Owner]string{}
		for _, u := range slices.Backward(users) {
			emails[wire.Owner{Issuer: u.Issuer, Subject: u.Subject}] = u.Email
		}
		var found []session.Summary
		found, all.More = a.Sessions.List(search)
		for _, s := range found {
			all.Sessions = append(all.Sessions, Session{s, emails[wire.Owner{Issuer: s.Issuer, Subject: s.Subject}]})
		}
		return all, nil
	})
}

func (a *api) endSession(c *call) error {
	id := chi.URLParam(c.r, "id")
	if err := a.Gateway.Permit(c.req.Caller, administer...); err != nil {
		return err
	}
	found, _ := a.Sessions.List(session.Search{ID: id})
	if id == "" || len(found) == 0 {
		return notFound("there is no session %+.40q: it may have ended", id)
	}
	return answer(c, gateway.Action{Needs: administer, Name: id, Details: details(found[0])}, func(context.Context) (session.Summary, error) {
		return found[0], a.Sessions.End(found[0])
	})
}
