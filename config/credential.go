package config

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/internal/authserver"
)

// Credential says how the gateway proves itself, or its user, to a server.
type Credential struct {
	Type    CredentialType `yaml:"type"`
	Account Account        `yaml:"account"`

	// The authorization server is discovered from the MCP server, unless these name it.
	Issuer           string `yaml:"issuer"`
	AuthorizationURL string `yaml:"authorizationUrl"`
	TokenURL         string `yaml:"tokenUrl"`
	TLS              TLS    `yaml:"tls"`

	ClientID       string       `yaml:"clientId"`
	ClientSecret   string       `yaml:"clientSecret"`
	PrivateKey     string       `yaml:"privateKey"`
	Registration   Registration `yaml:"registration"`
	ClientDocument string       `yaml:"clientDocument"`

	Scopes     Words             `yaml:"scopes"`
	Resource   string            `yaml:"resource"`
	Audience   string            `yaml:"audience"`
	Parameters map[string]string `yaml:"parameters"`

	SubjectToken SubjectToken `yaml:"subjectToken"`
	// Provider is the one whose tokens may be exchanged. Once loaded it is its URL.
	Provider string `yaml:"provider"`

	Header string  `yaml:"header"`
	Prefix *string `yaml:"prefix"` // never nil once loaded
	Env    string  `yaml:"env"`
	Help   string  `yaml:"help"`

	// Slug names the server in the gateway's URLs.
	Slug string
}

// CredentialType is a way to get a credential.
type CredentialType string

// The values of CredentialType.
const (
	ClientCredentials CredentialType = "client-credentials"
	OAuth             CredentialType = "oauth"
	TokenExchange     CredentialType = "token-exchange"
	PersonalToken     CredentialType = "token"
	SignedJWT         CredentialType = "jwt"
)

func (CredentialType) choices() []string {
	return []string{"client-credentials", "oauth", "token-exchange", "token", "jwt"}
}

// Account says whose account a server is reached with.
type Account string

// SharedAccount is one for all, which an administrator connects.
const SharedAccount Account = "shared"

func (Account) choices() []string { return []string{"user", "shared"} }

// Registration is how the gateway gets a client id that the config does not give.
type Registration string

// DynamicRegistration is RFC 7591, even where a metadata document would be taken.
const DynamicRegistration Registration = "dynamic"

func (Registration) choices() []string { return []string{"auto", "dynamic"} }

// SubjectToken is what a token exchange begins with.
type SubjectToken string

// GatewayToken is a JWT that the gateway signs, in place of the token of the user's provider.
const GatewayToken SubjectToken = "gateway"

func (SubjectToken) choices() []string { return []string{"provider", "gateway"} }

// Personal reports whether each user reaches the server with a credential of their own. A nil one is not.
func (c *Credential) Personal() bool {
	return c != nil && c.Type != ClientCredentials && c.Account != SharedAccount
}

// Connects reports whether someone must connect an account in the console.
func (c *Credential) Connects() bool {
	return c != nil && (c.Type == OAuth || c.Type == PersonalToken)
}

var clientKeysOfAuth = []string{"issuer", "tokenUrl", "tls", "clientId", "clientSecret", "privateKey", "scopes", "resource", "audience", "parameters", "header", "prefix"}

// credentialKeys has the keys that each type takes.
var credentialKeys = map[CredentialType][]string{
	ClientCredentials: clientKeysOfAuth,
	OAuth:             slices.Concat(clientKeysOfAuth, []string{"account", "authorizationUrl", "registration", "clientDocument", "help"}),
	TokenExchange:     slices.Concat(clientKeysOfAuth, []string{"subjectToken", "provider"}),
	PersonalToken:     {"header", "prefix", "env", "help"},
	SignedJWT:         {"audience", "header", "prefix"},
}

func (d *decoder) checkCredential(s *Server, at place, problem faulter) {
	c := s.Auth
	fault := func(key, format string, args ...any) { problem("auth."+key, format, args...) }
	if c.Type == "" {
		if d.places[at.key+".auth.type"].key == "" {
			fault("type", "must be one of %s", strings.Join(c.Type.choices(), ", "))
		}
		return
	}
	keys, _ := keysOf(reflect.TypeFor[Credential]())
	for _, key := range keys[1:] {
		if d.places[at.key+".auth."+key].key != "" && !slices.Contains(credentialKeys[c.Type], key) {
			fault(key, "is not for the type %s", c.Type)
		}
	}
	if c.Personal() && s.Isolation == Shared {
		problem("isolation", "is shared, and each user has a credential of their own")
	}
	c.Slug = namespaceOf(s.Key)
	if s.IsChild() {
		c.checkForChild(s, fault)
		return
	}
	c.checkHeader(s, fault)
	d.readTLS(&c.TLS, d.expander.dir, fault)
	checkScopes("scopes", c.Scopes, fault)
	checkParameters(c.Parameters, fault)
	for key, address := range map[string]string{"issuer": c.Issuer, "authorizationUrl": c.AuthorizationURL, "tokenUrl": c.TokenURL, "clientDocument": c.ClientDocument} {
		if withoutQuery, _, _ := strings.Cut(address, "?"); address != "" && webURL(withoutQuery) == nil {
			fault(key, "must be a URL that starts with https:// or http://")
		}
	}
	if _, err := authserver.ParseKey(c.PrivateKey); c.PrivateKey != "" && err != nil {
		fault("privateKey", "%v", err)
	}
	switch isClient, proof := c.Type == ClientCredentials || c.Type == TokenExchange, c.ClientSecret+c.PrivateKey; {
	case c.ClientID == "" && (isClient || proof != "" || c.TokenURL != ""):
		fault("clientId", "must be the id under which the authorization server knows the gateway")
	case c.ClientSecret != "" && c.PrivateKey != "":
		fault("privateKey", "is in place of clientSecret: give one of them")
	case c.Type == ClientCredentials && proof == "" && c.TLS.Cert == "":
		fault("clientSecret", "is needed, or else privateKey or a certificate under tls")
	case c.Type == OAuth && (c.AuthorizationURL == "") != (c.TokenURL == ""):
		fault("tokenUrl", "goes with authorizationUrl: give both, or neither to have them discovered")
	case c.Type == TokenExchange && c.Issuer == "" && c.TokenURL == "":
		// Or the server could say where its users' tokens are sent.
		fault("tokenUrl", "must say where tokens are exchanged, unless issuer does")
	case c.ClientID != "" && (c.Registration != "" || c.ClientDocument != ""):
		fault("clientId", "is given, so there is nothing to register: remove registration and clientDocument")
	}
}

func (c *Credential) checkForChild(s *Server, fault faulter) {
	_, taken := s.Env[c.Env]
	switch c.Prefix = cmp.Or(c.Prefix, new("")); {
	case c.Type != PersonalToken:
		fault("type", "%s is for a server with a url: a child process takes the type token", c.Type)
	case c.Header != "":
		fault("header", "is for a server with a url: a child process takes env")
	case !variable.MatchString(c.Env):
		fault("env", "must name the variable in which the process gets its user's token")
	case taken:
		fault("env", "%s is under the server's env too: remove it there", c.Env)
	}
}

func (c *Credential) checkHeader(s *Server, fault faulter) {
	c.Header = http.CanonicalHeaderKey(cmp.Or(c.Header, "Authorization"))
	if c.Prefix == nil {
		c.Prefix = new(map[string]string{"Authorization": "Bearer "}[c.Header])
	}
	u, err := url.Parse(s.URL)
	taken := err == nil && u.User != nil && c.Header == "Authorization"
	for name := range s.Headers {
		taken = taken || strings.EqualFold(name, c.Header)
	}
	switch {
	case c.Env != "":
		fault("env", "is for a server with a command, and this one has a url")
	case !httpguts.ValidHeaderFieldName(c.Header) || slices.Contains(reservedHeaders, c.Header):
		fault("header", "%+q cannot carry a credential", c.Header)
	case !httpguts.ValidHeaderFieldValue(*c.Prefix):
		fault("prefix", "holds a control character")
	case taken:
		fault("header", "is %s, which the server's headers or url set too: remove it there", c.Header)
	}
}

// checkCredentials checks what the servers' credentials need of the rest of the config.
func (l *loader) checkCredentials() {
	auth, slugs := &l.config.Auth, map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(l.config.Servers)) {
		at, c := l.origins[key], l.config.Servers[key].Auth
		fault := func(key, format string, args ...any) { l.problems.add(l.at(at.file, at.key+"."+key), format, args...) }
		if c.Connects() {
			l.needPublicURL("auth", fault)
		}
		if c != nil && c.Type == OAuth {
			if other, taken := slugs[c.Slug]; taken {
				fault("auth", "would have the same redirect URI as the server %q: rename one of them", other)
			}
			slugs[c.Slug] = key
		}
		if c == nil || c.Type != TokenExchange || c.SubjectToken == GatewayToken {
			continue
		}
		switch all := auth.Providers(); {
		case c.Provider != "":
			var err error
			if c.Provider, err = auth.IssuerNamed(c.Provider); err != nil {
				fault("auth.provider", "%v", err)
			} else if c.Provider == OwnIssuer {
				fault("auth.provider", "is the gateway, whose own tokens and keys are never sent on: set subjectToken: gateway")
			}
		case len(all) == 1:
			c.Provider = all[0].Issuer
		default:
			fault("auth.provider", "must name the one issuer under auth whose tokens are exchanged, unless subjectToken is gateway")
		}
	}
}
