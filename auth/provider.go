package auth

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const maxDocument = 1 << 20

// provider is where an issuer's keys come from.
type provider struct {
	issuer, jwksURL string
	tls             config.TLS
}

// keys is the usable part of a key set.
type keys []key

type key struct {
	id, algorithm string // either may be empty
	family        string // the letters that its algorithms start with
	public        jwt.VerificationKey
}

func (ks *keys) matching(id, algorithm string) (any, error) {
	var set jwt.VerificationKeySet
	for i := 0; ks != nil && i < len(*ks); i++ {
		if k := (*ks)[i]; (id == "" || k.id == "" || k.id == id) && (k.algorithm == "" || k.algorithm == algorithm) && strings.Contains(k.family, algorithm[:2]) {
			set.Keys = append(set.Keys, k.public)
		}
	}
	if set.Keys == nil {
		return nil, errNoKey
	}
	return set, nil
}

func (p *provider) fetch(ctx context.Context) (_ *keys, err error) {
	client := outbound.Client(p.tls.Config(), 0)
	client.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > 5 || downgrades(earlier[len(earlier)-1].URL.String(), next.URL.String()) {
			return errors.New("it redirects too often, or from https to http")
		}
		return nil
	}
	address := p.jwksURL
	if address == "" {
		if address, err = p.discover(ctx, client); err != nil {
			return nil, err
		}
	}
	var set struct {
		Keys []wire.Value `json:"keys"`
	}
	if err := get(ctx, client, address, &set); err != nil {
		return nil, err
	}
	var usable keys
	for _, text := range set.Keys {
		if k, ok := parseKey(text); ok {
			usable = append(usable, k)
		}
	}
	if usable == nil {
		return nil, errors.New("its key set has no key for RS, PS, ES or EdDSA signatures")
	}
	return &usable, nil
}

func downgrades(from, to string) bool {
	return strings.HasPrefix(strings.ToLower(from), "https:") && !strings.HasPrefix(strings.ToLower(to), "https:")
}

// parseKey reports false for a key that is broken, weak, secret, or not for signatures.
func parseKey(text wire.Value) (key, bool) {
	var jwk jose.JSONWebKey
	members, _ := wire.ParseObject(text)
	// The certificates beside a key are not needed, and providers get them wrong.
	if jwk.UnmarshalJSON(members.Without("x5c", "x5t", "x5t#S256", "x5u").Value()) != nil || jwk.Use != "" && jwk.Use != "sig" ||
		members.Has("key_ops") && !slices.Contains(wordsAt(members, "key_ops"), "verify") {
		return key{}, false
	}
	k := key{id: jwk.KeyID, algorithm: jwk.Algorithm, public: jwk.Key}
	switch public := jwk.Key.(type) {
	case *rsa.PublicKey:
		if public.N.BitLen() >= 2048 {
			k.family = "RS PS"
		}
	case *ecdsa.PublicKey:
		k.family = "ES"
	case ed25519.PublicKey:
		if k.family = "Ed"; k.algorithm == "Ed25519" {
			k.algorithm = "EdDSA"
		}
	}
	return k, k.family != "" && (k.algorithm == "" || slices.Contains(providerAlgorithms, k.algorithm))
}

// discover returns the URL of the key set, by OpenID Connect Discovery or else RFC 8414.
func (p *provider) discover(ctx context.Context, client *http.Client) (string, error) {
	var metadata struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	base := strings.TrimSuffix(p.issuer, "/")
	if err := get(ctx, client, base+"/.well-known/openid-configuration", &metadata); err != nil {
		u, _ := url.Parse(base) // the config is checked
		if get(ctx, client, u.Scheme+"://"+u.Host+"/.well-known/oauth-authorization-server"+u.EscapedPath(), &metadata) != nil {
			return "", err
		}
	}
	switch {
	case metadata.Issuer != p.issuer:
		return "", fmt.Errorf("its metadata names the issuer %+.200q: the config must have exactly that", metadata.Issuer)
	case metadata.Keys == "" || downgrades(p.issuer, metadata.Keys):
		return "", errors.New("its metadata has no jwks_uri, or one without https: set jwksUrl")
	}
	return metadata.Keys, nil
}

func get(ctx context.Context, client *http.Client, address string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	req.Header = http.Header{"Accept": {wire.TypeJSON + ", application/jwk-set+json"}, "User-Agent": {wire.Product + "/" + wire.BuildVersion()}}
	resp, err := client.Do(req)
	if err != nil {
		return errors.New(redact.Text(err.Error()))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers HTTP %d", redact.Text(address), resp.StatusCode)
	} else if json.UnmarshalRead(io.LimitReader(resp.Body, maxDocument), into) != nil {
		return fmt.Errorf("%s does not answer with the JSON that is expected there", redact.Text(address))
	}
	return nil
}
