package login

import (
	"net/http"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

// metadata is the document of RFC 8414.
type metadata struct {
	authserver.Metadata
	ResponseTypes     []oidc.ResponseType `json:"response_types_supported"`
	ResponseModes     []string            `json:"response_modes_supported"`
	GrantTypes        []oidc.GrantType    `json:"grant_types_supported"`
	RevocationMethods []string            `json:"revocation_endpoint_auth_methods_supported"`
	SubjectTypes      []string            `json:"subject_types_supported,omitempty"`
	Algorithms        []string            `json:"id_token_signing_alg_values_supported,omitempty"`
}

var (
	authMethods   = []string{authserver.None, authserver.Basic, authserver.Post}
	grantTypes    = []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeRefreshToken}
	responseTypes = []oidc.ResponseType{oidc.ResponseTypeCode}
)

func (c *call) metadata() error {
	base := c.config.BaseURL
	m := metadata{
		Issuer: base, Authorization: base + authorizePath, Token: base + tokenPath, Revocation: base + revokePath,
		AuthMethods: authMethods, ChallengeMethods: []string{string(oidc.CodeChallengeMethodS256)}, SendsIssuer: true,
		ResponseTypes: responseTypes, ResponseModes: []string{"query"}, GrantTypes: grantTypes, RevocationMethods: authMethods,
	}
	if allowed := c.config.Auth.SignIn.AllowedRedirects; allowed == nil || len(allowed) > 0 {
		m.Registration, m.TakesDocuments = base+registerPath, true
	}
	// Under a path prefix this may be the only place that a proxy passes on. Clients require these of it.
	if strings.HasPrefix(c.r.URL.Path, authserver.OpenIDPath) {
		m.Keys, m.SubjectTypes, m.Algorithms = base+oauth.KeysPath, []string{"public"}, []string{"ES256"}
	}
	write(c.w, http.StatusOK, m)
	return nil
}
