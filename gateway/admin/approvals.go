package admin

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// Approvals is the open approvals that the caller may see.
type Approvals struct {
	Approvals []gateway.OpenApproval `json:"approvals"`
}

// Decision is what an approver says.
type Decision struct {
	Comment string `json:"comment"`
}

func (a *api) approvals(c *call) error {
	c.recorded = true
	all, err := a.Gateway.Approvals(c.r.Context(), c.req)
	if err == nil {
		write(c.w, http.StatusOK, Approvals{all})
	}
	return err
}

func (a *api) approval(c *call) error {
	c.recorded = true
	all, err := a.Gateway.Approvals(c.r.Context(), c.req)
	i := slices.IndexFunc(all, func(one gateway.OpenApproval) bool { return one.ID == chi.URLParam(c.r, "id") })
	if i < 0 {
		return cmp.Or(err, notFound("there is no such open approval, or it is not one that you may see"))
	}
	write(c.w, http.StatusOK, all[i])
	return nil
}

func (a *api) decide(state registry.ApprovalState) func(*call) error {
	return func(c *call) error {
		const longest = 2000
		decision, err := read[Decision](c, nil)
		if err != nil {
			return err
		} else if len(decision.Comment) > longest {
			return invalid("the comment is longer than %d bytes", longest)
		}
		c.recorded = true
		decided, err := a.Gateway.Decide(c.r.Context(), c.req, chi.URLParam(c.r, "id"), state, decision.Comment)
		if err == nil {
			write(c.w, http.StatusOK, decided)
		}
		return err
	}
}
