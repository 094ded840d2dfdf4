// An OpenID provider with users, for signing in and as the authorization server of an MCP server.
// Any name can sign in. Its arguments are its URL and its private keys.
//   POST /control {"user", "groups", "gone"} changes a user, and {"life"} the seconds that access tokens last.
//   GET /control gives every code and token that it has issued, and how many refreshes there were.
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [issuer, keys] = process.argv.slice(2);
const { port } = new URL(issuer);
const users = new Map();
const seen = { secrets: [], refreshes: 0, revocations: 0 };
let life = 600;

const provider = new Provider(issuer, {
  jwks: JSON.parse(keys),
  clients: [{
    client_id: "gateway", client_secret: "the gateway's secret", application_type: "native", // so that any port will do
    redirect_uris: ["http://127.0.0.1/oauth/callback", "http://127.0.0.1/prefix/oauth/callback"], grant_types: ["authorization_code", "refresh_token"],
  }],
  claims: { email: ["email"], groups: ["groups"] },
  cookies: { keys: ["key"], names: { session: `session${port}`, interaction: `interaction${port}`, resume: `resume${port}` } },
  rotateRefreshToken: true,
  ttl: { AccessToken: () => life, IdToken: 600, RefreshToken: 3600, Grant: 3600, Session: 3600, Interaction: 600 },
  findAccount: (_, sub) => (users.get(sub)?.gone ? undefined : {
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, groups: users.get(sub)?.groups ?? ["engineering"] }),
  }),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: { enabled: true, getResourceServerInfo: (_, audience) => ({ audience, scope: "read write", accessTokenFormat: "jwt" }) },
  },
});
provider.on("authorization.success", (_, { code }) => seen.secrets.push(code));
provider.on("grant.success", ({ body, oidc }) => {
  seen.secrets.push(...[body.access_token, body.refresh_token, body.id_token].filter(Boolean));
  if (oidc.params.grant_type === "refresh_token") seen.refreshes++;
});
provider.on("grant.revoked", () => seen.revocations++);

async function interact(req, res) {
  const { prompt, params, session, grantId } = await provider.interactionDetails(req, res);
  if (req.method === "GET") {
    const form = prompt.name === "login" ? '<label>User name <input name="user"></label><button>Log in</button>' : "<button>Agree</button>";
    return res.setHeader("Content-Type", "text/html").end(`<!doctype html><title>Provider</title><form method="post">${form}</form>`);
  }
  if (prompt.name === "login") {
    return provider.interactionFinished(req, res, { login: { accountId: new URLSearchParams(await text(req)).get("user") } });
  }
  const grant = grantId ? await provider.Grant.find(grantId) : new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
  grant.addOIDCScope(prompt.details.missingOIDCScope ?? []);
  for (const [resource, scopes] of Object.entries(prompt.details.missingResourceScopes ?? {})) grant.addResourceScope(resource, scopes);
  return provider.interactionFinished(req, res, { consent: { grantId: await grant.save() } });
}

async function control(req, res) {
  if (req.method === "POST") {
    const change = await json(req);
    users.set(change.user, change);
    life = change.life ?? life;
  }
  res.end(JSON.stringify(seen));
}

const callback = provider.callback();
createServer((req, res) => {
  const serve = req.url.startsWith("/interaction/") ? interact : req.url === "/control" ? control : callback;
  Promise.resolve(serve(req, res)).catch((error) => res.writeHead(500).end(String(error)));
}).listen(port, "127.0.0.1");
