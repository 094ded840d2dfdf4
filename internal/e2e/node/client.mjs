// Uses a gateway with the official TypeScript SDK, and prints what it got.
// Usage: node client.mjs URL TOKEN REVISION. The legacy revision uses SDK 1, the modern one SDK 2.
const [url, token, revision] = process.argv.slice(2);
const modern = revision >= "2026";
const { Client } = await import(modern ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = await import(modern ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/streamableHttp.js");

const client = new Client({ name: "typescript", version: revision }, modern ? { versionNegotiation: { mode: { pin: revision } } } : {});
const errors = [];
client.onerror = (error) => errors.push(String(error));
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } }));

let steps = 0;
const counted = { onprogress: () => steps++ };
const slow = { name: "everything__trigger-long-running-operation", arguments: { duration: 1.5, steps: 3 } };
const got = {
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  prompts: (await client.listPrompts()).prompts.map((prompt) => prompt.name),
  templates: (await client.listResourceTemplates()).resourceTemplates.map((template) => template.uriTemplate),
  sum: await client.callTool({ name: "everything__get-sum", arguments: { a: 2, b: 3 } }),
  graph: await client.callTool({ name: "memory__read_graph", arguments: {} }),
  folders: await client.callTool({ name: "filesystem__list_allowed_directories", arguments: {} }),
  text: await client.callTool({ name: "reference__test_simple_text", arguments: {} }),
  slow: await (modern ? client.callTool(slow, counted) : client.callTool(slow, undefined, counted)),
  prompt: await client.getPrompt({ name: "everything__args-prompt", arguments: { city: "Oslo" } }),
  read: [],
};
for (const { uri } of (await client.listResources()).resources) {
  got.read.push((await client.readResource({ uri })).contents[0].uri);
}
console.log(JSON.stringify({ ...got, progressed: steps >= 2, errors }));
await client.close();
