package gateway

import (
	"context"
	"maps"
	"slices"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// permit lets a call or a stream run. A block or a reload can take it back.
type permit struct {
	req *wire.Request
	// call is nil for a stream: what that carries is decided as it comes.
	call  *exchange
	needs []config.Permission
	end   context.CancelCauseFunc
}

// Watch has end called if the caller of a stream loses their access, until release is.
func (g *Gateway) Watch(req *wire.Request, end context.CancelFunc) (release func()) {
	p := &permit{req: req, end: func(error) { end() }}
	g.grant(p, -1)
	return func() { g.revoke(p) }
}

// grant keeps a permit under review. It was decided after so many reviews.
func (g *Gateway) grant(p *permit, reviews int64) {
	g.mu.Lock()
	g.permits[p] = struct{}{}
	g.mu.Unlock()
	// The caller was identified even earlier.
	if now := g.now(); g.reviews.Load() != reviews || now.policy.Assign(p.req.Caller) != p.req.Caller || now.auth.Admit(p.req.Caller) != nil {
		g.review(p)
	}
}

func (g *Gateway) revoke(p *permit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.permits, p)
}

// reviewAll ends what is no longer allowed, and has listeners look at their lists.
func (g *Gateway) reviewAll() {
	g.reviews.Add(1)
	g.mu.Lock()
	permits := slices.Collect(maps.Keys(g.permits))
	g.mu.Unlock()
	for _, p := range permits {
		g.review(p)
	}
	g.hub.wake(wire.Owner{})
}

func (g *Gateway) review(p *permit) {
	if why := g.objection(p); why != "" {
		message, when := "the request was ended, since it is no longer allowed", "ended before it was sent: "
		if p.call == nil {
			when = "ended: "
		} else if p.call.sent.Load() {
			message, when = message+"; the server may have acted on it already", "ended while it ran: "
		}
		p.end(refused("%s", message).Because(wire.OutcomeDenied, when+why))
	}
}

// objection says why a permit no longer holds, if it does not.
func (g *Gateway) objection(p *permit) string {
	now, known := g.now(), p.req.Caller
	caller, err := auth.Describe(now.Config, known.Issuer, known.Claims)
	if err == nil {
		err = now.auth.Admit(known)
	}
	if err != nil {
		return auth.Reason(err)
	}
	if err := g.Permit(caller, p.needs...); err != nil {
		return err.Error()
	}
	switch {
	case p.req.Profile != "" && now.policy.Profile(p.req.Profile) == nil:
		return "its profile is gone"
	case p.call == nil && (!slices.Equal(caller.Groups, known.Groups) || !slices.Equal(caller.Carried, known.Carried) || caller.Subject != known.Subject):
		return "the caller's token is now read otherwise"
	case p.call == nil:
		return ""
	}
	req := *p.req
	req.Caller = caller
	if decision := g.catalog.View(&req, g.state()).Review(p.call.route); !decision.Allowed {
		return decision.Reason
	}
	return ""
}
