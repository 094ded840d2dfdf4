package gateway

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

const webhookTries, webhookTimeout = 4, 10 * time.Second

// approvalNotice is the body of the webhook. Chat services show its text.
type approvalNotice struct {
	Event    string            `json:"event"`
	Text     string            `json:"text"`
	Approval registry.Approval `json:"approval"` // without the arguments, which are for approvers alone
}

// asCode keeps a name from being read as a chat's markup or mention.
var asCode = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

// tellApprovers calls the webhook in the background.
func (g *Gateway) tellApprovers(a *registry.Approval) {
	hook := g.now().Approvals.Webhook
	if hook.URL == "" {
		return
	}
	code := func(name string) string { return "`" + asCode.Replace(wire.Visible(name)) + "`" }
	notice := approvalNotice{"approval.requested", fmt.Sprintf("%s wants to call %s of %s. To see the arguments and decide: `gateway approvals show %s`",
		code(cmp.Or(a.Email, a.Subject)), code(a.Tool), code(a.Server), a.ID), *a}
	notice.Approval.Arguments = nil
	body, _ := json.Marshal(notice, audit.JSONOptions) // it has no type that cannot be
	g.work.Go(func() {
		err := post(g.ctx, hook, body)
		for try := 1; err != nil && try < webhookTries && wire.Sleep(g.ctx, time.Duration(try*try)*time.Second); try++ {
			err = post(g.ctx, hook, body)
		}
		if err != nil {
			slog.Error("approvers could not be told of a call", "approval", a.ID, "error", err)
		}
		_ = g.Event(audit.Call{Method: "approvals/notify", CallID: a.CallID, Server: a.Server, Name: a.Tool}, "approval "+a.ID, err)
	})
}

func post(ctx context.Context, hook config.Webhook, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	if _, err := outbound.Post(ctx, hook.URL, hook.TLS.Config(), hook.Headers, wire.TypeJSON, body); err != nil {
		return fmt.Errorf("the webhook: %w", err)
	}
	return nil
}
