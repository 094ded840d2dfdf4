package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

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

// post returns errors that do not have the URL, which is often the secret.
func post(ctx context.Context, hook config.Webhook, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook's URL cannot be used")
	}
	req.Header.Set("Content-Type", wire.TypeJSON)
	for name, value := range hook.Headers {
		req.Header.Set(name, value)
	}
	resp, err := outbound.Client(hook.TLS.Config(), 0).Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the webhook: %w", failure.Err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered HTTP %d", resp.StatusCode)
	}
	return nil
}
