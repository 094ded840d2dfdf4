// Package llm answers sampling requests, and embeds texts, with models behind OpenAI-compatible endpoints.
package llm

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const maxResponse = 8 << 20

var errRefused = errors.New("no completion")

// Model is safe for concurrent use.
type Model struct {
	config config.LLM
	endpoint
	// newerCap is set once the endpoint has refused max_tokens. That name is tried
	// first, since endpoints that do not know the newer one ignore it, and the cap with it.
	newerCap atomic.Bool
	cluster  *cluster.Cluster // which counts each user's tokens
}

// New returns the configured model.
func New(c config.LLM, replicas *cluster.Cluster) *Model {
	return &Model{config: c, cluster: replicas, endpoint: endpoint{c.URL, c.APIKey, outbound.Client(nil, c.Timeout), redact.Known([]string{c.APIKey})}}
}

// Sample answers the params of sampling/createMessage on a user's account. note says
// which model answered, and at what cost.
func (m *Model) Sample(ctx context.Context, user wire.Owner, params wire.Value) (answer wire.Value, note string, err error) {
	var asked samplingRequest
	if err := json.Unmarshal(params, &asked, jsontext.AllowInvalidUTF8(true)); err != nil || len(asked.Messages) == 0 {
		return nil, "", wire.Errorf(wire.CodeInvalidParams, "the sampling request has no messages, or cannot be read")
	}
	chat, err := asked.chat(m.config.Model)
	if err != nil {
		return nil, "", wire.Errorf(wire.CodeInvalidParams, "%v", err)
	}
	limit := m.config.MaxTokens
	if asked.MaxTokens >= 1 {
		limit = int(min(asked.MaxTokens, float64(limit)))
	}
	// The most that it is likely to cost is set aside, so that requests in parallel cannot overspend.
	const bytesPerToken, perAttachment = 3, 2000
	reserved := limit + chat.textSize/bytesPerToken + chat.attachments*perAttachment
	account := string(wire.Strings([]string{user.Issuer, user.Subject, time.Now().UTC().Format("2006-01-02T15")}))
	spend := func(tokens int) (int, error) { return m.cluster.Add("tokens", account, tokens, time.Hour) }
	correct := func(tokens int) { _, _ = spend(tokens) } // or else the estimate stands
	if spent, err := spend(reserved); err != nil {
		return nil, "", wire.Failuref(wire.OutcomeError, "the gateway's model cannot be used just now").Because(wire.OutcomeError, wire.AsError(err).Reason)
	} else if spent > m.config.TokensPerHour {
		correct(-reserved)
		return nil, "", wire.Limited("this would take you past %d tokens of the gateway's model in this hour (llm.tokensPerHour)", m.config.TokensPerHour)
	}
	response, err := m.complete(ctx, chat, limit)
	if err != nil {
		// A request that was given up may have cost all that it could.
		if op, _ := errors.AsType[*net.OpError](err); errors.Is(err, errRefused) || op != nil && op.Op == "dial" {
			correct(-reserved)
		}
		if ctx.Err() != nil {
			return nil, "", context.Cause(ctx)
		}
		cause := m.scrub(err.Error())
		slog.Warn("the model did not answer", "error", cause)
		return nil, "", wire.Failuref(wire.OutcomeError, "the gateway's model did not answer").Because(wire.OutcomeError, "llm: "+cause)
	}
	if used := response.Usage.Prompt + response.Usage.Completion; used > 0 {
		correct(used - reserved)
	}
	answer, err = json.Marshal(response.sampled(m.config.Model))
	return answer, fmt.Sprintf("answered by llm %s: %d tokens in, %d out", m.config.Model, response.Usage.Prompt, response.Usage.Completion), err
}

func (m *Model) complete(ctx context.Context, chat *chatRequest, limit int) (*chatResponse, error) {
	for {
		if chat.MaxTokens, chat.MaxCompletionTokens = limit, 0; m.newerCap.Load() {
			chat.MaxTokens, chat.MaxCompletionTokens = 0, limit
		}
		status, body, err := m.post(ctx, "chat/completions", chat)
		refuses := func(word string) bool { return status == http.StatusBadRequest && bytes.Contains(body, []byte(word)) }
		var response chatResponse
		switch {
		case err != nil:
			return nil, err
		case chat.MaxTokens > 0 && refuses("max_completion_tokens"):
			m.newerCap.Store(true)
		case chat.Temperature != nil && refuses("temperature"): // reasoning models take none
			chat.Temperature = nil
		case status != http.StatusOK || json.Unmarshal(body, &response, jsontext.AllowInvalidUTF8(true)) != nil || len(response.Choices) == 0:
			return nil, fmt.Errorf("%w: HTTP %d: %s", errRefused, status, redact.Clip(m.scrub(string(body)), 300))
		default:
			return &response, nil
		}
	}
}

// endpoint is an OpenAI-compatible API.
type endpoint struct {
	url, key string
	client   *http.Client
	scrub    func(string) string
}

func (e *endpoint) post(ctx context.Context, path string, request any) (status int, body []byte, err error) {
	address, err := url.JoinPath(e.url, path)
	payload, encodeErr := json.Marshal(request, jsontext.AllowInvalidUTF8(true))
	req, requestErr := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(payload))
	if err := errors.Join(err, encodeErr, requestErr); err != nil {
		return 0, nil, err
	}
	req.Header.Set("Content-Type", wire.TypeJSON)
	if e.key != "" {
		req.Header.Set("Authorization", "Bearer "+e.key)
	}
	resp, err := e.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxResponse))
	return resp.StatusCode, body, err
}
