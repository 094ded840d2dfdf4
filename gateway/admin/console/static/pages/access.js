import { fill, h } from "../dom.js";
import { count } from "../format.js";
import {
  card, code, copyButton, empty, facts, field, heading, link, notice, region, remember, segments, select, tags, time,
  toolsByServer,
} from "../ui.js";
import { loadCatalog } from "./catalog.js";

const variable = "MCP_GATEWAY_TOKEN";
const fromEnvironment = `Set ${variable} to your token or key before you start it.`;
const bearer = (token) => ({ Authorization: `Bearer ${token}` });
const pretty = (value) => JSON.stringify(value, null, 2);

// Each has where its config goes, how it gets a token if it does not sign in, and the config with the part for that token.
const clients = {
  "Claude Code": {
    where: "Add this to .mcp.json in your project.",
    token: fromEnvironment,
    config: (name, url, token) => pretty({ mcpServers: { [name]: { type: "http", url, headers: token && bearer(`\${${variable}}`) } } }),
  },
  "VS Code": {
    where: "Add this to .vscode/mcp.json.",
    token: "VS Code asks for your token or key.",
    config: (name, url, token) => pretty({
      inputs: token && [{ type: "promptString", id: "gateway-token", description: "MCP Gateway token", password: true }],
      servers: { [name]: { type: "http", url, headers: token && bearer("${input:gateway-token}") } },
    }),
  },
  Cursor: {
    where: "Add this to ~/.cursor/mcp.json.",
    token: fromEnvironment,
    config: (name, url, token) => pretty({ mcpServers: { [name]: { url, headers: token && bearer(`\${env:${variable}}`) } } }),
  },
  Codex: {
    where: "Add this to ~/.codex/config.toml.",
    token: fromEnvironment,
    config: (name, url, token) => `[mcp_servers.${name}]\nurl = ${pretty(url)}${token ? `\nbearer_token_env_var = "${variable}"` : ""}`,
  },
  JetBrains: {
    where: "For Junie, add this to ~/.junie/mcp/mcp.json.",
    token: "Put your token or key in place of YOUR_TOKEN. AI Assistant takes such an entry in its MCP settings, but may not send the header.",
    config: (name, url, token) => pretty({ mcpServers: { [name]: { url, headers: token && bearer("YOUR_TOKEN") } } }),
  },
};

const identity = (me) => facts([
  ["Subject", me.subject],
  ["Email", me.email],
  ["Issuer", me.issuer],
  ["Groups", tags(me.groups) || "None"],
  ["Roles", tags(me.roles) || "None"],
  ["Permissions", tags(me.permissions) || "None"],
  ["Approver", me.approver ? "Yes" : "No"],
  ["Credential", me.credentialId && h("code", me.credentialId)],
  ["Expires", time(me.expires)],
  ["Gateway", me.version],
]);

function toolList({ items }, profile) {
  const tools = items.filter((item) => item.kind === "tool");
  return card(`You may use ${count(tools.length, "tool")}${profile ? ` in ${profile}` : ""}`,
    tools.length > 0 ? toolsByServer(tools) : empty("No tools yet", "Ask an administrator for a role that allows some."),
    link("catalog", { profile }, "Open the catalog"));
}

export default function access({ me, query, signal }) {
  let client = Object.hasOwn(clients, query.client) ? query.client : "Claude Code";
  let profile = me.profiles.includes(query.profile) ? query.profile : "";
  const setup = h("div.stack");
  function drawSetup() {
    const url = profile ? `${me.endpoint}/${encodeURIComponent(profile)}` : me.endpoint;
    const token = me.signIn ? undefined : clients[client].token;
    const config = clients[client].config(profile ? `gateway-${profile.replace(/[^\w-]/g, "-")}` : "gateway", url, token);
    fill(setup,
      h("div.spread", h("p.minor", clients[client].where, " ", token ?? "It then has you sign in with your company account."), copyButton(config, "Copy config")),
      code(config),
      h("div.spread", h("p", h("span.minor", "Any other client: "), h("code", url)), copyButton(url, "Copy URL")));
  }
  function choose(nextClient, nextProfile) {
    [client, profile] = [nextClient, nextProfile];
    remember("me", { client, profile });
    drawSetup();
  }
  const tools = region(signal, () => loadCatalog({ profile }, signal), (catalog) => toolList(catalog, profile));
  const onchange = ({ target }) => {
    choose(client, target.value);
    tools.reload();
  };
  drawSetup();
  return [
    heading("My access", "Who the gateway takes you for, what you may use, and how to connect."),
    me.remark && notice("warn", me.remark),
    h("div.pair.uneven",
      card("Identity", h("div.padded", identity(me))),
      card("Connect a client", h("div.padded.stack",
        me.profiles.length > 0 &&
          field("Profile", select("profile", [["", "None: all your tools"], ...me.profiles], profile, { onchange })),
        segments("Client", Object.keys(clients), client, (chosen) => choose(chosen, profile)),
        setup,
        me.provider && !me.signIn && h("p.minor", "A client that can sign in needs only the URL: it finds your company's provider by itself.")))),
    tools,
  ];
}
