// An OpenID provider that gives each of its clients JWT access tokens. Its arguments are its URL and its private keys.
import Provider from "oidc-provider";

const [issuer, keys] = process.argv.slice(2);
const jwks = JSON.parse(keys);
const client = (id) => ({ client_id: id, client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] });
const provider = new Provider(issuer, {
  jwks,
  clients: [client("one"), client("two")],
  clientDefaults: { id_token_signed_response_alg: jwks.keys[0].alg },
  extraTokenClaims: (_, token) => ({ groups: token.clientId === "one" ? ["engineering"] : [] }),
  ttl: { ClientCredentials: 600 },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "mcp", accessTokenFormat: "jwt", jwt: { sign: { alg: jwks.keys[0].alg } } }),
    },
  },
});
provider.listen(new URL(issuer).port, "127.0.0.1");
