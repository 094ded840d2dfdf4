package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cli/browser"

	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// signInTime is how long a user has in the browser.
const signInTime = 5 * time.Minute

// discover finds out where to get a token for the gateway.
func (a *Account) discover(ctx context.Context) (*authserver.Resource, *authserver.Metadata, error) {
	target := a.address.resource()
	req, err := authserver.NewRequest(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	resp, err := a.web.Do(req)
	if err != nil {
		return nil, nil, err
	}
	_ = resp.Body.Close()
	challenge := authserver.ChallengeOf(resp.Header)
	if resp.StatusCode != http.StatusUnauthorized {
		return nil, nil, fmt.Errorf("%s asks for no token: it answers HTTP %d", target, resp.StatusCode)
	} else if challenge.Metadata == "" {
		return nil, nil, errors.New("the gateway signs no one in: put a token or an API key in the variable GATEWAY_TOKEN")
	}
	resource, err := authserver.Describe(ctx, a.web, target, challenge)
	switch {
	case err != nil:
		return nil, nil, err
	case !resource.Covers(target):
		return nil, nil, fmt.Errorf("the gateway calls itself %+.200q: give that URL", resource.Resource)
	case !authserver.Within(target.String(), resource.Issuers[0]):
		return nil, nil, fmt.Errorf("the gateway names the authorization server %+.200q, which is not a URL with https", resource.Issuers[0])
	}
	server, err := authserver.Discover(ctx, a.web, resource.Issuers[0], authserver.MCPPlaces(resource.Issuers[0]))
	if err == nil && !slices.Contains(server.ChallengeMethods, "S256") {
		err = errors.New("the authorization server does not say that it takes PKCE (S256): put a token in the variable GATEWAY_TOKEN")
	}
	return resource, server, err
}

// signIn has the user sign in through the browser (RFC 8252).
func (a *Account) signIn(ctx context.Context) (*login, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, signInTime, fmt.Errorf("nobody signed in within %v", signInTime))
	defer cancel()
	resource, server, err := a.discover(ctx)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	attempt := authserver.NewAttempt("http://"+listener.Addr().String()+"/callback", resource.Resource)
	l := &login{Version: loginVersion, Resource: resource.Resource, Client: authserver.Client{Server: server, ID: a.clientID}}
	if a.clientID == "" && server.Registration == "" {
		return nil, errors.New("the authorization server registers no clients: give --client-id")
	} else if a.clientID == "" {
		l.Client, _, err = authserver.Register(ctx, a.web, server, authserver.Description{
			Name: "gateway connect", Type: "native", Redirects: []string{attempt.Redirect},
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, AuthMethod: authserver.None,
		})
		if err != nil {
			return nil, fmt.Errorf("registering with the authorization server (--client-id would do without): %w", err)
		}
	}
	scopes := resource.Scopes
	if len(scopes) > 0 && slices.Contains(server.Scopes, "offline_access") && !slices.Contains(scopes, "offline_access") {
		scopes = append(scopes, "offline_access")
	}
	page, err := l.Client.URL(attempt, authserver.Form(nil, "scope", strings.Join(scopes, " ")))
	if err != nil {
		return nil, err
	}
	slog.Info("sign in with your browser; if none opens, open this page on this computer", "page", page)
	go func() {
		browser.Stdout, browser.Stderr = io.Discard, io.Discard // stdout is the client's
		_ = browser.OpenURL(page)
	}()
	err = awaitBrowser(ctx, listener, attempt.State, func(response url.Values) (err error) {
		l.Tokens, err = l.Client.Redeem(ctx, a.web, attempt, response)
		return err
	})
	return l, err
}

// awaitBrowser gives redeem the query with which the browser comes back, and shows the user the outcome.
func awaitBrowser(ctx context.Context, listener net.Listener, state string, redeem func(url.Values) error) error {
	responses, outcomes := make(chan url.Values), make(chan error, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.NotFound(w, r)
			return
		}
		select {
		case responses <- r.URL.Query():
		case <-r.Context().Done():
			return
		}
		if err := <-outcomes; err != nil {
			http.Error(w, "Signing in has failed: "+wire.Visible(err.Error()), http.StatusBadRequest)
		} else {
			_, _ = io.WriteString(w, "You are signed in, and can close this page.\n")
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case response := <-responses:
		err := redeem(response)
		outcomes <- err
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(brief)
		return err
	}
}
