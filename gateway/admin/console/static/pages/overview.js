import { get, scan } from "../api.js";
import { chart } from "../charts.js";
import { h } from "../dom.js";
import { count, duration, number, percent, person, sum } from "../format.js";
import { failed, groups, refused } from "../outcomes.js";
import {
  badge, button, card, empty, heading, href, link, notice, region, remember, segments, table, time, toolsByServer,
} from "../ui.js";
import { problemOf, replicaProblems } from "./servers.js";

const ranges = ["1h", "24h", "7d", "30d"];
const percentiles = [["p50", "calm"], ["p95", "violet"], ["p99", "idle"]]
  .map(([name, tone]) => ({ name, tone, value: (step) => (step.calls ? (step[`${name}Ms`] ?? 0) : undefined) }));

/** Returns each as [tone, label, text, page]. */
async function concerns({ may, signal }) {
  const [{ approvals }, status, changes] = await Promise.all(
    ["approvals", ...(may("administer") ? ["status", "changes"] : [])].map((path) => get(path, {}, signal)));
  const waiting = approvals.filter((one) => one.state === "pending").length;
  return [
    status?.servers.filter((server) => server.state === "down")
      .map((server) => ["bad", "Server down", problemOf(server), "servers"]),
    status?.replicas.flatMap((replica) =>
      replicaProblems(replica, status.replicas).map((text) => ["bad", "Replica", `${replica.name}: ${text}`, "servers"])),
    waiting > 0 && [["warn", "Approvals", `${count(waiting, "call")} waiting for a decision`, "approvals"]],
    changes?.withheld.map(({ server, tools }) =>
      ["warn", "Changed tools", `${server}: ${count(tools.length, "tool")} withheld until accepted`, "changes"]),
    status?.warnings.length > 0 && [["", "Warnings", count(status.warnings.length, "warning"), "servers"]],
  ].filter(Boolean).flat();
}

function attention(all, may) {
  if (all.length === 0) return may("administer") && notice("good", "Nothing needs attention.");
  return card("Needs attention", h("ul.concerns", all.map(([tone, label, text, page]) =>
    h("li", link(page, {}, h("span", badge(label, tone)), h("span.clipped", text))))));
}

function traffic(counts) {
  const { total } = counts;
  const all = sum(Object.values(total.outcomes));
  const share = (group) => `${percent(all && group.value(total) / all)} of requests`;
  const figure = (name, value, note) => h("div.card.figure", h("span", name), h("strong", value), h("span.minor", note));
  const records = (group) => link("audit", { outcome: group.name.toLowerCase(), since: total.time }, share(group));
  const pick = (since, until) => (location.hash = href("audit", { since: since.toISOString(), until: until.toISOString() }));
  const plot = (title, options) => card(title, chart({ label: title, counts, pick, ...options }));
  return [
    counts.searchedTo && notice("warn", "There was no time to count the records before ", time(counts.searchedTo), "."),
    h("div.figures",
      figure("Requests", number(all), `${number(total.calls)} ran on a server`),
      figure("Failed", number(failed.value(total)), records(failed)),
      figure("Refused", number(refused.value(total)), records(refused)),
      figure("Median latency", duration(total.p50Ms),
        [h("span", "p95 ", duration(total.p95Ms), ","), " ", h("span", "p99 ", duration(total.p99Ms))])),
    plot("Traffic", { series: groups }),
    h("div.pair",
      plot("Errors and refusals", { series: [failed, refused], height: 160 }),
      plot("Latency", { series: percentiles, asLines: true, format: duration, axis: duration, height: 160 })),
  ];
}

function usage({ users, tools }, since) {
  function top(title, items, name, filter) {
    const meter = (use) => h("meter", { value: use.calls, max: items[0].calls, "aria-hidden": "true" });
    const records = (use) => link("audit", { ...filter(use), since, method: "tools/call" }, name(use));
    const cell = (use) => [filter(use) ? records(use) : name(use), meter(use)];
    const numbers = ["Calls", "Failed", "Refused"].map((label) => [label, (use) => number(use[label.toLowerCase()]), "number"]);
    return card(title, items.length ? table([["Name", cell], ...numbers], items.slice(0, 8)) : empty("No tool calls in this time"));
  }
  const unused = tools.filter((tool) => tool.calls === 0);
  return [
    h("div.pair",
      top("Top users", users, person, ({ subject }) => ({ subject })),
      top("Top tools", tools.filter((tool) => tool.calls > 0),
        (tool) => (tool.server ? `${tool.server}/${tool.name}` : "Unknown names"),
        ({ server, name }) => server && { server, name })),
    unused.length > 0 && card(`${count(unused.length, "tool")} that nobody called in this time`, toolsByServer(unused)),
  ];
}

export default function overview(context) {
  const { may, query, signal } = context;
  const needs = region(signal, () => concerns(context), (all) => attention(all, may), { poll: true, waiting: () => null });
  if (!may("readRecords")) {
    return [heading("Overview", "What needs attention. Charts need the permission readRecords."), needs];
  }
  let since = ranges.includes(query.range) ? query.range : "24h";
  const charts = region(signal, () => get("audit/counts", { since, routine: "hide" }, signal), traffic, { poll: true });

  let scanning; // the AbortController of the scan that was asked for
  const progress = h("progress", { "aria-label": "Reading the log" });
  const startScan = () => {
    scanning = new AbortController();
    progress.removeAttribute("value");
    top.reload();
  };
  const top = region(signal,
    () => scanning && scan("GET", "audit/top", { query: { since }, signal: AbortSignal.any([signal, scanning.signal]) }, progress),
    (result) => (result ? usage(result, since) : card("Top users and tools",
      h("p.padded.minor", "Who calls what, and the tools that nobody calls. This reads each call in the range."),
      button("Show usage", startScan))),
    { waiting: () => card("Top users and tools", h("div.padded", progress)) });

  const picker = segments("Time range", ranges, since, (range) => {
    since = range;
    remember("overview", { range });
    scanning?.abort();
    scanning = undefined;
    charts.reload();
    top.reload();
  });
  return [heading("Overview", "Traffic through the gateway, without handshakes and lists.", picker), needs, charts, top];
}
