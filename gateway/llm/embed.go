package llm

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/search"
)

type embeddingsRequest struct {
	Model string   `json:"model"`
	Input []string `json:"input"`
}

type embeddingsResponse struct {
	Data []struct {
		Index     int       `json:"index"`
		Embedding []float32 `json:"embedding"`
	} `json:"data"`
}

// Embed returns what asks an OpenAI-compatible endpoint for a vector of each text.
func Embed(c config.Embeddings) search.Embed {
	e := endpoint{c.URL, c.APIKey, outbound.Client(nil, 0), redact.Known([]string{c.APIKey})}
	e.client.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: idleTime, MaxIdleConnsPerHost: 16}
	return func(ctx context.Context, texts []string) ([][]float32, error) {
		status, body, err := e.post(ctx, "embeddings", embeddingsRequest{c.Model, texts})
		var response embeddingsResponse
		switch {
		case err != nil:
			return nil, errors.New(e.scrub(err.Error()))
		case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
			return nil, fmt.Errorf("%w: %w", search.ErrRejected, outbound.Status(status))
		case status != http.StatusOK: // its body may repeat a user's query
			return nil, outbound.Status(status)
		case json.Unmarshal(body, &response) != nil || len(response.Data) != len(texts):
			return nil, fmt.Errorf("its answer does not have %d vectors", len(texts))
		}
		vectors := make([][]float32, len(texts))
		for _, one := range response.Data {
			if one.Index < 0 || one.Index >= len(vectors) || vectors[one.Index] != nil || len(one.Embedding) == 0 {
				return nil, errors.New("its answer has a vector that is empty, or whose index is wrong")
			}
			vectors[one.Index] = one.Embedding
		}
		return vectors, nil
	}
}

// idleTime is how long a connection is kept, so that a search need not wait for a handshake.
const idleTime = 30 * time.Second
