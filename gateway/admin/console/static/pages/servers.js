import { get } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { badge, card, code, disclosure, empty, facts, heading, link, notice, region, stacked, table, time } from "../ui.js";

const tones = { ready: "good", starting: "calm", stopping: "warn", down: "bad", unready: "bad", silent: "bad" };
const state = (one) => badge(one.state, tones[one.state]);

export const problemOf = ({ key, problem }) => `${key}${problem.startsWith("is ") ? "" : ":"} ${problem}`;

export function replicaProblems(replica, all) {
  const differs = replica.configDigest && all.some((other) => other.configDigest && other.configDigest !== replica.configDigest);
  return [
    tones[replica.state] === "bad" && `it is ${replica.state}`,
    replica.reloadError && `the config was not reloaded: ${replica.reloadError}`,
    replica.auditError && `audit records do not reach the database: ${replica.auditError}`,
    replica.deliveryError && `audit records are not delivered: ${replica.deliveryError}`,
    differs && "its config differs from another replica's",
  ].filter(Boolean);
}

function serverCard(server, may) {
  const body = h("div.padded.stack",
    server.problem && notice(server.state === "down" ? "bad" : "warn", problemOf(server)),
    server.state === "disabled" ? h("p.minor", "It is switched off in the config.") : facts([
      ["Offers", [count(server.tools, "tool"), count(server.prompts, "prompt"), count(server.resources, "resource")].join(", ")],
      ["Namespace", server.namespace && h("code", server.namespace)],
      ["Transport", [server.transport, server.protocol].filter(Boolean).join(" · ")],
      ["Isolation", server.isolation],
      ["Last error", server.lastError && stacked(server.lastError !== server.problem && server.lastError, time(server.lastErrorAt))],
    ]),
    server.invalid?.length > 0 && disclosure(`${count(server.invalid.length, "item")} withheld from clients`,
      h("ul", server.invalid.map((reason) => h("li", reason)))),
    server.stderr && disclosure("Standard error", code(server.stderr)));
  return card([server.key, state(server), server.pinned && badge("pinned")], body,
    link("catalog", { server: server.key }, "Catalog"),
    may("readRecords") && link("audit", { server: server.key }, "Records"));
}

function replicaTable({ replica: answering, replicas }) {
  const troubles = (one) => [
    ...replicaProblems(one, replicas),
    ...(one.servers ?? []).filter((server) => server.state === "down").map((server) => `${server.key} is down`),
  ];
  return table([
    ["Name", (one) => stacked(one.name, one.name === answering && "answered this page")],
    ["State", state],
    ["Version", (one) => one.version],
    ["Started", (one) => time(one.started)],
    ["Config", (one) => h("code", { title: one.configDigest }, one.configDigest?.slice(0, 12))],
    ["Audit backlog", (one) => number(one.auditBacklog ?? 0), "number"],
    ["Problems", (one) => (troubles(one).length ? troubles(one).map((text) => h("div", text)) : "None")],
  ], replicas);
}

export default function servers({ may, signal }) {
  const draw = (status) => [
    status.warnings.map((warning) => notice("warn", warning)),
    status.servers.length === 0
      ? h("div.card", empty("No servers yet", "Add one under mcpServers in the gateway's config."))
      : h("div.pair", status.servers
        .toSorted((a, b) => (b.state === "down") - (a.state === "down"))
        .map((server) => serverCard(server, may))),
    card("Replicas", replicaTable(status)),
  ];
  return [
    heading("Servers", "The MCP servers behind the gateway, and the replicas that serve them."),
    region(signal, () => get("status", {}, signal), draw, { poll: true }),
  ];
}
