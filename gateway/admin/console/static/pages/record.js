import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration, number } from "../format.js";
import { icon } from "../icons.js";
import { outcomeBadge } from "../outcomes.js";
import { copyButton, dialog, facts, heading, href, json, link, notice, region, table, tags, time } from "../ui.js";

/** The fields that records can be filtered by, with their labels. */
export const fields = {
  subject: "Subject", email: "Email", server: "Server", name: "Name", method: "Method", client: "Client",
  address: "Address", profile: "Profile", session: "Session", traceId: "Trace id", callId: "Call id",
};

export const recordPath = (id) => `audit/${encodeURIComponent(id)}`;
export const target = (record) => [record.server, record.name].filter(Boolean).join("/");

function payload(title, text, cut) {
  const kept = text && text !== "null";
  if (!kept && !cut) return null;
  return [
    h("div.spread", h("h3", title), kept && copyButton(text)),
    cut && h("p.minor", kept ? "Cut to the size that the log keeps." : "Not kept in the log."),
    kept && json(text),
  ];
}

function sameCall(record, signal) {
  const columns = [
    ["Time", (one) => (one.id === record.id ? [time(one.time), " (this one)"] : link(recordPath(one.id), {}, time(one.time)))],
    ["Method", (one) => one.method],
    ["Subject", (one) => one.subject],
    ["Outcome", (one) => outcomeBadge(one.outcome)],
  ];
  const query = { callId: record.callId, order: "oldest" };
  return region(signal, () => get("audit", query, signal), ({ records, nextCursor }) => records.length > 1 && [
    h("h3", "Records of this call"),
    h("div.card", table(columns, records)),
    nextCursor && link("audit", { ...query, routine: "show" }, "All records of this call"),
  ]);
}

function details(record, query, signal) {
  const filterBy = (name, label, shown = record[name]) => [label, record[name] && [shown, h("a.quiet.narrow", {
    href: href("audit", { ...query, [name]: record[name] }),
    title: "Filter by this value",
    "aria-label": `Filter by this ${label.toLowerCase()}`,
  }, icon("filter"))]];
  const filters = (...names) => names.map((name) => filterBy(name, fields[name]));
  return [
    facts([
      filterBy("outcome", "Outcome", outcomeBadge(record.outcome)),
      ["Reason", record.reason],
      ["Error code", record.errorCode],
      ["Stands for", record.count && count(record.count, "refusal")],
      ["Time", time(record.time)],
      ["Duration", duration(record.durationMs)],
      ...filters("method", "server", "name", "profile"),
    ]),
    record.payloadsWithheld ? notice("calm", "Arguments and results need the permission readPayloads.") : [
      payload("Arguments", record.arguments, record.argumentsCut),
      payload("Result", record.result, record.resultCut),
    ],
    h("h3.divided", "Caller"),
    facts([
      ...filters("subject", "email"),
      ["Issuer", record.issuer],
      ["Roles", tags(record.roles)],
      ["Credential", record.credentialId],
      ...filters("client", "address", "session"),
      ["Protocol", record.protocol],
    ]),
    h("h3.divided", "Trace"),
    facts([
      ["Record", [link(recordPath(record.id), {}, record.id), " ",
        copyButton(new URL(href(recordPath(record.id)), location.href).href, "Copy link")]],
      ...filters("callId", "traceId"),
      ["Replica", record.replica],
      ["Result size", record.resultBytes && `${number(record.resultBytes)} bytes`],
      ["Result digest", record.resultDigest && h("code", record.resultDigest)],
      ["Signature", record.chain.mac && [h("code", record.chain.mac), ` (entry ${record.chain.seq}, key ${record.chain.key})`]],
    ]),
    record.callId && sameCall(record, signal),
  ];
}

export const showRecord = (record, query) =>
  dialog(target(record) || record.method || "Record", ({ signal }) => details(record, query, signal), "drawer");

export function recordPage({ id, signal }) {
  // Without a digit it is no id, and could be another path of the API.
  const load = () => (/\d/.test(id) ? get(recordPath(id), {}, signal) : Promise.reject(new Error("That is not a record's id.")));
  return [
    heading("Audit record", id, link("audit", {}, "All records")),
    region(signal, load, (record) => h("div.card.padded.stack", details(record, {}, signal))),
  ];
}
