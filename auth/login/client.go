package login

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// client is an OAuth client, however it is registered. One that registers itself gets these
// fields as its id, after registeredPrefix, so they are a stored format. They need no seal:
// whoever could change them could as well register them.
type client struct {
	op.Client `json:"-"` // the library asks only for the methods below

	Name      string   `json:"n,omitzero"`
	Redirects []string `json:"r"`
	Secret    string   `json:"s,omitzero"` // its digest
	Nonce     string   `json:"i"`          // tells equal ones apart

	configured bool
	publisher  string // the host of its metadata document, if it has one
}

const (
	registeredPrefix = "mgi1_"
	maxClientID      = 4000
)

func (c *client) RedirectURIs() []string           { return c.Redirects }
func (*client) ResponseTypes() []oidc.ResponseType { return responseTypes }
func (*client) DevMode() bool                      { return false }

// ApplicationType is the one that may have an app's scheme, and any port on loopback (RFC 8252).
func (*client) ApplicationType() op.ApplicationType { return op.ApplicationTypeNative }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// label returns a name that a stranger has chosen, fit to be shown.
func label(name string) string {
	const longest = 80
	name = wire.Visible(strings.Join(strings.Fields(name), " "))
	return cmp.Or(strings.ToValidUTF8(name[:min(len(name), longest)], ""), "An unnamed client")
}

func unknownClient(format string, args ...any) *oidc.Error {
	return oidc.ErrInvalidClient().WithDescription(format, args...)
}

func isDocument(id string) bool { return strings.HasPrefix(id, "https://") }

// registered returns a client that has no metadata document.
func (c *call) registered(id string) (*client, error) {
	if known, ok := c.config.Auth.SignIn.Clients[id]; ok {
		found := &client{Name: cmp.Or(known.Name, id), Redirects: known.RedirectURIs, configured: true}
		if known.Secret != "" {
			found.Secret = digest(known.Secret)
		}
		return found, nil
	}
	var found client
	encoded, marked := strings.CutPrefix(id, registeredPrefix)
	if text, err := base64.RawURLEncoding.DecodeString(encoded); !marked || len(id) > maxClientID || err != nil || json.Unmarshal(text, &found) != nil {
		return nil, unknownClient("the client %+.60q is not registered", id)
	}
	return &found, nil
}

// mayRedirect fails unless a code may be sent to a URI that a client has named for itself.
func (c *call) mayRedirect(uri string) error {
	place, err := config.RedirectPlace(uri)
	if allowed := c.config.Auth.SignIn.AllowedRedirects; err == nil && allowed != nil && !slices.Contains(allowed, place) {
		err = fmt.Errorf("leads to %s, which this gateway does not allow (auth.signIn.allowedRedirects)", place)
	}
	if err != nil {
		return &oidc.Error{ErrorType: "invalid_redirect_uri", Description: fmt.Sprintf("the redirect URI %+.200q %v", uri, err)}
	}
	return nil
}

// authenticate fails unless a request to the token or revocation endpoint is this client's.
func (c *call) authenticate(id, secret string) (*client, error) {
	if isDocument(id) { // which is public, and whose document was read when the user agreed
		return &client{Name: id}, nil
	}
	found, err := c.registered(id)
	if err != nil {
		return nil, err
	}
	if c.req.Client.Name = label(found.Name); found.Secret != "" && subtle.ConstantTimeCompare([]byte(digest(secret)), []byte(found.Secret)) != 1 {
		return nil, unknownClient("the client's secret is missing or wrong")
	}
	return found, nil
}

// description is a client's metadata (RFC 7591), as far as it matters here.
type description struct {
	ID            string              `json:"client_id,omitzero"`
	Secret        string              `json:"client_secret,omitzero"`
	IssuedAt      int64               `json:"client_id_issued_at,omitzero"`
	SecretExpires *int64              `json:"client_secret_expires_at,omitzero"`
	Name          string              `json:"client_name,omitzero"`
	Redirects     []string            `json:"redirect_uris"`
	AuthMethod    string              `json:"token_endpoint_auth_method"`
	AuthMethods   []string            `json:"token_endpoint_auth_methods_supported,omitempty"`
	GrantTypes    []oidc.GrantType    `json:"grant_types"`
	ResponseTypes []oidc.ResponseType `json:"response_types"`
}

func badMetadata(format string, args ...any) error {
	return &oidc.Error{ErrorType: "invalid_client_metadata", Description: fmt.Sprintf(format, args...)}
}

// register keeps the redirect URIs that are allowed, since a client may name several of which it needs one.
func (c *call) register() error {
	var asked description
	if err := json.UnmarshalRead(c.r.Body, &asked); err != nil {
		return badMetadata("the body must be a client's metadata as JSON, of up to %d bytes: %.200v", maxRequest, err)
	}
	c.req.Client.Name = label(asked.Name)
	given := description{Name: label(asked.Name), AuthMethod: cmp.Or(asked.AuthMethod, authserver.Basic), GrantTypes: grantTypes, ResponseTypes: responseTypes, IssuedAt: time.Now().Unix()}
	for _, uri := range asked.Redirects {
		if c.mayRedirect(uri) == nil {
			given.Redirects = append(given.Redirects, uri)
		}
	}
	switch {
	case len(asked.Redirects) == 0:
		return &oidc.Error{ErrorType: "invalid_redirect_uri", Description: "redirect_uris must list where the client takes its code"}
	case given.Redirects == nil:
		return c.mayRedirect(asked.Redirects[0])
	case !slices.Contains(authMethods, given.AuthMethod):
		return badMetadata("token_endpoint_auth_method must be one of %s", strings.Join(authMethods, ", "))
	case asked.GrantTypes != nil && !slices.Contains(asked.GrantTypes, oidc.GrantTypeCode):
		return badMetadata("grant_types must have authorization_code: a program with no user takes an API key")
	}
	made := client{Name: given.Name, Redirects: given.Redirects, Nonce: rand.Text()[:12]}
	if given.AuthMethod != authserver.None {
		given.Secret, given.SecretExpires = rand.Text()+rand.Text(), new(int64)
		made.Secret = digest(given.Secret)
	}
	text, _ := json.Marshal(made) // it was JSON
	if given.ID = registeredPrefix + base64.RawURLEncoding.EncodeToString(text); len(given.ID) > maxClientID {
		return badMetadata("redirect_uris is too long")
	}
	write(c.w, http.StatusCreated, given)
	return nil
}
