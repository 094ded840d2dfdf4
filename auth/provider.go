package auth

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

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
	address := p.jwksURL
	if address == "" {
		if address, err = p.discover(ctx, client); err != nil {
			return nil, err
		}
	}
	var set struct {
		Keys []wire.Value `json:"keys"`
	}
	if err := authserver.Get(ctx, client, address, "", &set); err != nil {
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

// discover returns the URL of the key set.
func (p *provider) discover(ctx context.Context, client *http.Client) (string, error) {
	metadata, err := authserver.Discover(ctx, client, p.issuer, authserver.OpenIDPlaces(p.issuer))
	if err != nil {
		return "", err
	} else if metadata.Keys == "" {
		return "", errors.New("its metadata has no jwks_uri: set jwksUrl")
	}
	return metadata.Keys, nil
}
