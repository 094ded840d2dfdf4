package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// adminClient calls the API of a running gateway, as the holder of GATEWAY_TOKEN.
type adminClient struct {
	source *source
	url    string
}

// open returns the body of a success.
func (c *adminClient) open(ctx context.Context, method, path string, body []byte, accept string) (io.ReadCloser, error) {
	base := cmp.Or(c.url, os.Getenv("GATEWAY_URL"))
	if base == "" {
		c.source.SkipServers, c.source.SkipStores, c.source.SkipSecret = true, true, true
		loaded, err := c.source.load()
		if err != nil {
			return nil, fmt.Errorf("name the gateway with --url, or by its config: %w", err)
		}
		base = baseURL(loaded, loaded.Listen)
	} else if !strings.HasPrefix(base, "http://") && !strings.HasPrefix(base, "https://") {
		return nil, errors.New("the gateway's URL must start with https:// or http://")
	}
	token := strings.TrimSpace(os.Getenv("GATEWAY_TOKEN"))
	if token == "" {
		return nil, errors.New("set GATEWAY_TOKEN to your own token or key: what you do is recorded under your name")
	}
	base = strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(base, "/"), "/mcp"), "/admin")
	req, err := http.NewRequestWithContext(ctx, method, base+admin.Path+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {accept}, "User-Agent": {"gateway-cli/" + wire.BuildVersion()}}
	if wire.Value(body).IsValid() {
		req.Header.Set("Content-Type", wire.TypeJSON)
	}
	client := outbound.Client(nil, 0)
	client.Transport.(*http.Transport).ResponseHeaderTimeout = time.Minute
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	} else if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	var failure admin.Failure
	_ = json.UnmarshalRead(io.LimitReader(resp.Body, 1<<20), &failure) // a proxy may have answered
	return nil, errors.New(wire.Visible(cmp.Or(failure.Error, base+" answers "+resp.Status)))
}

func (c *adminClient) call(ctx context.Context, method, path string, body []byte, into any) error {
	answer, err := c.open(ctx, method, path, body, wire.TypeJSON)
	if err != nil {
		return err
	}
	defer answer.Close()
	return json.UnmarshalRead(answer, into, audit.JSONOptions)
}

// lines yields the values of a response in JSON Lines, and nil whenever it has to wait for more.
func lines[T any](ctx context.Context, c *adminClient, method, path string, body []byte) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		answer, err := c.open(ctx, method, path, body, admin.TypeLines)
		if err != nil {
			yield(nil, err)
			return
		}
		defer answer.Close()
		for reader := bufio.NewReaderSize(answer, 64<<10); reader.Buffered() > 0 || yield(nil, nil); {
			line, err := reader.ReadBytes('\n')
			value := new(T)
			var failure admin.Failure
			switch {
			case errors.Is(err, io.EOF) && len(line) == 0:
				return
			case err != nil:
				err = fmt.Errorf("the gateway's answer broke off, so it is not complete: %w", err)
			case len(line) == 1:
				continue
			case bytes.HasPrefix(line, []byte(`{"error":`)) && json.Unmarshal(line, &failure) == nil:
				err = errors.New(wire.Visible(failure.Error))
			default:
				err = json.Unmarshal(line, value, audit.JSONOptions)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// callSlowly is call for an answer that reports its progress.
func callSlowly[T any](ctx context.Context, c *adminClient, method, path string, body []byte, progress func(float64)) (none T, _ error) {
	for line, err := range lines[admin.Line[T]](ctx, c, method, path, body) {
		switch {
		case err != nil:
			return none, err
		case line != nil && line.Result != nil:
			return *line.Result, nil
		case line != nil:
			progress(line.Progress)
		}
	}
	return none, errors.New("the gateway's answer has no result")
}
