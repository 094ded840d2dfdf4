// Signs in with the official TypeScript SDK, given only a gateway's URL. It prints where the browser must go, and
// then the result of a call for each line on its stdin. The legacy revision uses SDK 1, the modern one SDK 2.
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const [url, revision] = process.argv.slice(2);
const modern = revision >= "2026";
const { Client } = await import(modern ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = await import(modern ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/streamableHttp.js");

const listener = createServer((_, res) => res.setHeader("Content-Type", "text/html").end("<!doctype html><title>Client</title>The client has its code"));
await once(listener.listen(0, "127.0.0.1"), "listening");
const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    client_name: "TypeScript client", redirect_uris: [redirectUrl], grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"], token_endpoint_auth_method: "none",
  },
  redirectToAuthorization: (address) => console.log(JSON.stringify({ open: address })),
};
for (const name of ["ClientInformation", "Tokens", "CodeVerifier", "DiscoveryState"]) {
  authProvider[name[0].toLowerCase() + name.slice(1)] = () => kept[name];
  authProvider[`save${name}`] = (value) => void (kept[name] = value);
}

const newClient = () => new Client({ name: "typescript", version: revision }, modern ? { versionNegotiation: { mode: { pin: revision } } } : {});
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const first = newTransport();
const answered = once(listener, "request");
await newClient().connect(first).catch(() => {});
const response = new URL((await answered)[0].url, redirectUrl).searchParams;
await first.finishAuth(modern ? response : response.get("code"));

const client = newClient();
await client.connect(newTransport());
for await (const name of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify({ result: await client.callTool({ name, arguments: { say: "hello" } }), tokens: kept.Tokens }));
}
process.exit(0);
