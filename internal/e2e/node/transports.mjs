// Uses each of a gateway's servers over one transport, with the official TypeScript SDK, and prints what it got.
// Usage: node transports.mjs URL TOKEN REVISION TRANSPORT GATEWAY_BINARY SERVER... The legacy revision uses SDK 1, the modern one SDK 2.
import { WebSocketClientTransport } from "@modelcontextprotocol/sdk/client/websocket.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [url, token, revision, transport, binary, ...servers] = process.argv.slice(2);
const modern = revision >= "2026";
const sdk = (part) => import(modern ? `@modelcontextprotocol/client${part === "stdio" ? "/stdio" : ""}` : `@modelcontextprotocol/sdk/client/${part}.js`);
const headers = { Authorization: `Bearer ${token}` };

// No SDK has long-polling.
class Polling {
  #headers = { ...headers, "Content-Type": "application/json" };
  #stop = new AbortController();
  async start() {
    this.#headers["Mcp-Session-Id"] = (await fetch(`${url}/poll`, { method: "POST", headers: this.#headers })).headers.get("Mcp-Session-Id");
    this.#poll().catch((error) => this.#stop.signal.aborted || this.onerror(error));
  }
  async #poll() {
    for (let seq = 0; ; ) {
      const { messages, next } = await (await fetch(`${url}/poll?seq=${seq}`, { headers: this.#headers, signal: this.#stop.signal })).json();
      messages.forEach((message) => this.onmessage(message));
      seq = next;
    }
  }
  async send(message) {
    const answer = await fetch(`${url}/poll`, { method: "POST", headers: this.#headers, body: JSON.stringify(message) });
    if (answer.status !== 202) throw new Error(await answer.text());
  }
  async close() {
    this.#stop.abort();
    await fetch(`${url}/poll`, { method: "DELETE", headers: this.#headers });
  }
}

// The SDK's transport has no place for a token.
globalThis.WebSocket = class extends WebSocket {
  constructor(address, protocol) {
    super(address, [protocol, `bearer.${token}`]);
  }
};

const transports = {
  http: async () => new (await sdk("streamableHttp")).StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit: { headers } }),
  sse: async () => new (await sdk("sse")).SSEClientTransport(new URL(`${url}/sse`), { requestInit: { headers } }),
  websocket: async () => new WebSocketClientTransport(new URL(`${url.replace("http", "ws")}/ws`)),
  poll: async () => new Polling(),
  stdio: async () => new (await sdk("stdio")).StdioClientTransport({ command: binary, args: ["connect", `${url}/mcp`], env: { GATEWAY_TOKEN: token, GORACE: "atexit_sleep_ms=0" } }),
};

const { Client } = await sdk("index");
const client = new Client({ name: transport, version: revision }, { capabilities: { elicitation: { form: {} } }, ...(modern && { versionNegotiation: { mode: { pin: revision } } }) });
const errors = [];
client.onerror = (error) => errors.push(String(error));
client.setRequestHandler(modern ? "elicitation/create" : ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
const connection = await transports[transport]();
await client.connect(connection);

// Progress is counted here, since the SDK drops what comes in one read with its result.
const steps = {};
const deliver = connection.onmessage;
connection.onmessage = (message, ...rest) => {
  const from = message.method === "notifications/progress" && (message.params.total === 3 ? "everything" : message.params.message);
  steps[from] = (steps[from] ?? 0) + 1;
  deliver(message, ...rest);
};

const question = { method: "elicitation/create", params: { message: "Name?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } } };
const say = `${transport} ${revision}`;
const puppet = (server) => ({
  call: ["run", { say }], progress: ["run", { say: server, steps: 3, stepMs: 50 }], question: ["run", { ask: [question] }],
  endless: ["run", { say, steps: 1, sleepMs: 600_000 }], denied: ["secret", {}],
});
const everything = {
  call: ["echo", { message: say }], progress: ["trigger-long-running-operation", { duration: 0.3, steps: 3 }], question: ["trigger-elicitation-request", {}],
  endless: ["trigger-long-running-operation", { duration: 600, steps: 1200 }], denied: ["get-env", {}],
};

async function use(server) {
  const call = (step, options) => {
    const [name, args] = (server === "everything" ? everything : puppet(server))[step];
    const params = { name: `${server}__${name}`, arguments: args };
    return (modern ? client.callTool(params, options) : client.callTool(params, undefined, options)).then(JSON.stringify, String);
  };
  const got = { call: await call("call") };
  await call("progress", { onprogress: () => {} });
  got.steps = steps[server];
  got.question = await call("question");
  const cancel = new AbortController();
  got.cancelled = await call("endless", { signal: cancel.signal, onprogress: () => cancel.abort("enough") });
  got.denied = await call("denied");
  // The session must outlast the cancellation's way to the server.
  while (server !== "everything" && !(await call("call")).includes(`cancelled ${say}`)) await new Promise((done) => setTimeout(done, 200));
  return [server, got];
}

const report = JSON.stringify({ servers: Object.fromEntries(await Promise.all(servers.map(use))), errors });
await new Promise((written) => process.stdout.write(report, written)); // exit drops what a full pipe has not taken
await client.close();
process.exit(0);
