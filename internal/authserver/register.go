package authserver

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Description is a client's metadata (RFC 7591).
type Description struct {
	ID            string   `json:"client_id,omitzero"`
	Name          string   `json:"client_name"`
	Type          string   `json:"application_type"`
	Redirects     []string `json:"redirect_uris"`
	GrantTypes    []string `json:"grant_types"`
	ResponseTypes []string `json:"response_types"`
	AuthMethod    string   `json:"token_endpoint_auth_method"`
}

// Register registers a client with a server. expires is zero unless its secret does.
func Register(ctx context.Context, web *http.Client, server *Metadata, own Description) (c Client, expires time.Time, _ error) {
	own.ID = ""
	for _, method := range []string{None, Post, Basic} {
		if slices.Contains(server.AuthMethods, method) {
			own.AuthMethod = method
		}
	}
	body, _ := json.Marshal(own) // it has no type that cannot be
	req, err := NewRequest(ctx, http.MethodPost, server.Registration, bytes.NewReader(body))
	if err != nil {
		return c, expires, err
	}
	req.Header.Set("Content-Type", wire.TypeJSON)
	resp, err := web.Do(req)
	if err != nil {
		return c, expires, err
	}
	defer resp.Body.Close()
	var answer struct {
		ID          string `json:"client_id"`
		Secret      string `json:"client_secret"`
		Expires     int64  `json:"client_secret_expires_at"`
		AuthMethod  string `json:"token_endpoint_auth_method"`
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	switch err := json.UnmarshalRead(io.LimitReader(resp.Body, 1<<20), &answer); {
	case answer.Error != "":
		return c, expires, &Refusal{Code: answer.Error, Description: answer.Description}
	case err != nil || resp.StatusCode/100 != 2 || answer.ID == "":
		return c, expires, fmt.Errorf("it answered HTTP %d, with no client_id", resp.StatusCode)
	}
	if answer.Expires > 0 && answer.Secret != "" {
		expires = time.Unix(answer.Expires, 0).UTC()
	}
	return Client{Server: server, ID: answer.ID, Secret: answer.Secret, Method: answer.AuthMethod}, expires, nil
}
