package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// SignIn makes the gateway an authorization server for its clients, and a client of one OpenID Connect provider.
type SignIn struct {
	Provider
	ClientID     string            `yaml:"clientId"`
	ClientSecret string            `yaml:"clientSecret"`
	Scopes       Words             `yaml:"scopes"` // nil: chosen from what the provider offers
	Parameters   map[string]string `yaml:"parameters"`
	TokenTTL     time.Duration     `yaml:"tokenTtl"`
	RefreshGrace time.Duration     `yaml:"refreshGrace"`

	Clients map[string]Client `yaml:"clients"` // by their ids
	// AllowedRedirects has the hosts and app schemes of the clients that may register themselves. If it is nil, all may.
	AllowedRedirects []string `yaml:"allowedRedirects"`
	// DocumentHosts may serve a client's metadata document from a private address.
	DocumentHosts []string `yaml:"documentHosts"`
}

// Client is an OAuth client that the operator has registered.
type Client struct {
	Name         string   `yaml:"name"`
	RedirectURIs []string `yaml:"redirectUris"`
	Secret       string   `yaml:"secret"` // empty for a public one
}

var (
	// flowParameters are those that the gateway sets in a request to an authorization server.
	flowParameters = []string{
		"client_id", "client_secret", "redirect_uri", "response_type", "response_mode", "scope", "state", "nonce", "resource",
		"code", "code_challenge", "code_challenge_method", "code_verifier", "grant_type", "subject_token", "refresh_token",
	}
	clientID      = regexp.MustCompile(`^[\w.@-]{1,128}$`)
	redirectPlace = regexp.MustCompile(`^([a-z0-9-]+(\.[a-z0-9-]+)*|[a-z][a-z0-9+.-]*:)$`)
	// browserScheme matches those that a browser handles itself, or that open a web page in one, and so lead to no app.
	browserScheme = regexp.MustCompile(`^(about|blob|brave|data|file|filesystem|firefox.*|ftp|googlechromes?|intent|javascript|microsoft-edge.*|vbscript|view-source|wss?|.+-https?)$`)
)

// RedirectPlace returns where a redirect URI leads, as allowedRedirects names it: to a host, to
// localhost, or to an app's scheme, with its colon. It fails for one that a code must not be sent to.
func RedirectPlace(uri string) (string, error) {
	const longest = 512
	u, err := url.Parse(uri)
	switch {
	case err != nil || u.Scheme == "" || len(uri) > longest || strings.ContainsFunc(uri, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }):
		return "", errors.New("must be an absolute URI of up to 512 ASCII characters")
	case u.User != nil || strings.Contains(uri, "#"):
		return "", errors.New("cannot have a user name or a fragment")
	case browserScheme.MatchString(u.Scheme):
		return "", errors.New("has a scheme that leads to no app")
	case u.Scheme != "http" && u.Scheme != "https":
		return u.Scheme + ":", nil
	case IsLoopback(u.Hostname()):
		return "localhost", nil
	case u.Scheme == "http" || u.Hostname() == "":
		return "", errors.New("must start with https://, unless it is on loopback or has an app's own scheme")
	}
	return strings.ToLower(u.Hostname()), nil
}

func (l *loader) checkSignIn(problem faulter) {
	auth := &l.config.Auth
	s := auth.SignIn
	fault := func(key, format string, args ...any) { problem("auth.signIn."+key, format, args...) }
	if i := slices.IndexFunc(auth.Issuers, func(i Issuer) bool { return i.Issuer == s.Issuer }); i < 0 {
		l.checkProvider(&s.Provider, auth.Providers()[:len(auth.Issuers)], true, fault)
	} else {
		// Its users are the same however they come, so one entry says how to read them.
		for _, key := range []string{"name", "subjectClaim", "emailClaim", "groupsClaim", "tls"} {
			if l.places["auth.signIn."+key].key != "" {
				fault(key, "belongs in auth.issuers[%d], which is the same provider", i)
			}
		}
		if s.Provider = auth.Issuers[i].Provider; webURL(s.Issuer) == nil {
			fault("issuer", "must be the provider's URL")
		}
	}
	if s.ClientID == "" && !l.SkipServers {
		fault("clientId", "must be the id under which the provider knows the gateway")
	}
	if checkScopes("scopes", s.Scopes, fault); s.Scopes != nil && !slices.Contains(s.Scopes, "openid") {
		s.Scopes = append(Words{"openid"}, s.Scopes...)
	}
	checkParameters(s.Parameters, fault)
	s.TokenTTL, s.RefreshGrace = cmp.Or(s.TokenTTL, 15*time.Minute), cmp.Or(s.RefreshGrace, 30*time.Second)
	if s.TokenTTL < time.Second || s.TokenTTL > 24*time.Hour {
		fault("tokenTtl", "must be from 1s to 24h")
	}
	for id, client := range s.Clients {
		if !clientID.MatchString(id) {
			fault("clients."+id, "is a client's id, which holds up to 128 letters, digits and _ . @ -")
		} else if len(client.RedirectURIs) == 0 {
			fault("clients."+id+".redirectUris", "must list where the client takes its code")
		}
		for _, uri := range client.RedirectURIs {
			if _, err := RedirectPlace(uri); err != nil {
				fault("clients."+id+".redirectUris", "%+q %v", uri, err)
			}
		}
		if l.places["auth.signIn.clients."+id+".secret"].key != "" && len(client.Secret) < 16 {
			fault("clients."+id+".secret", "must have at least 16 characters; remove the key for a client that has none")
		}
	}
	for key, places := range map[string][]string{"allowedRedirects": s.AllowedRedirects, "documentHosts": s.DocumentHosts} {
		for _, place := range places {
			if !redirectPlace.MatchString(place) {
				fault(key, "%+q must be a host name in lower case, such as app.example.com; allowedRedirects also takes an app's scheme, such as cursor:", place)
			}
		}
	}
	l.needPublicURL("auth.signIn", problem)
}

// needPublicURL faults a key that has browsers come to the gateway, unless they can do so safely.
func (l *loader) needPublicURL(key string, fault faulter) {
	c := l.config
	if host, _, _ := net.SplitHostPort(c.Listen); c.PublicURL == "" && !IsLoopback(host) {
		fault(key, "needs publicUrl, since the gateway listens beyond loopback")
	} else if u := webURL(c.PublicURL); u != nil && u.Scheme != "https" && !IsLoopback(u.Hostname()) {
		fault(key, "has codes and tokens sent to the gateway, so publicUrl must start with https://")
	}
}

func checkScopes(key string, scopes Words, fault faulter) {
	if slices.ContainsFunc(scopes, func(scope string) bool { return !validScope.MatchString(scope) }) {
		fault(key, "must be a list of scopes, each with no space or quote")
	}
}

func checkParameters(parameters map[string]string, fault faulter) {
	for name := range parameters {
		if slices.Contains(flowParameters, name) || name == "" || strings.ContainsFunc(name, unicode.IsSpace) {
			fault("parameters."+name, "is set by the gateway, or is not a parameter's name")
		}
	}
}
