import { get, stream, url } from "../api.js";
import { chart } from "../charts.js";
import { fill, h } from "../dom.js";
import { capital, count, duration, minute, person, sum } from "../format.js";
import { icon } from "../icons.js";
import { groups, outcomeBadge, outcomeName } from "../outcomes.js";
import {
  button, card, disclosure, empty, failure, field, form, heading, href, input, link, notice, region, row, select,
  table, time,
} from "../ui.js";
import { fields, recordPage, recordPath, showRecord, target } from "./record.js";
import verify from "./verify.js";

const labels = { ...fields, outcome: "Outcome", q: "In arguments", since: "Since", until: "Until" };
const ranges = [["", "Any time"], ["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"]];
const liveRows = 500;

const go = (query) => (location.hash = href("audit", query));
const isTime = (text) => /^\d{4}-/.test(text) && !Number.isNaN(Date.parse(text));

/** Returns what the API takes of the page's query. */
function filterOf(query) {
  const filter = Object.fromEntries(Object.keys(labels).map((name) => [name, query[name]]));
  return { ...filter, routine: query.method || query.routine === "show" ? "show" : "hide" };
}

function timeInput(name, value) {
  const at = isTime(value) && new Date(value);
  const local = at ? new Date(at - at.getTimezoneOffset() * 60_000).toISOString().slice(0, 19) : "";
  return input(name, { id: `audit-${name}`, type: "datetime-local", step: 1, value: local });
}

function filterForm(query, may) {
  function onchange(event) {
    if (event.target.name === "range") element.elements.since.value = element.elements.until.value = "";
    element.requestSubmit();
  }
  const text = (name) => field(labels[name], input(name, { id: `audit-${name}`, value: query[name] }));
  const choice = (label, name, options, chosen) =>
    field(label, select(name, options, chosen, { id: `audit-${name}`, onchange }));
  const outcomes = groups.flatMap((group) => group.outcomes).map((outcome) => [outcome, capital(outcomeName(outcome))]);
  const first = ["subject", "server", "name"];

  function submit({ range, since, until, ...values }) {
    const exact = (local) => local && new Date(local).toISOString();
    const next = {
      ...values,
      since: exact(since) || (range !== "custom" && range),
      until: exact(until) || (!isTime(query.until) && query.until),
    };
    next.live = !next.since && !next.until && query.live;
    if (href("audit", next) === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
    else go(next);
  }

  const element = form("card.padded.stack", submit,
    h("div.filters",
      isTime(query.since) ? choice("Time", "range", [...ranges, ["custom", "Custom"]], "custom")
        : choice("Time", "range", ranges, query.since),
      choice("Outcome", "outcome", [["", "Any outcome"], ["refused", "Any refusal"], ["failed", "Any failure"], ...outcomes], query.outcome),
      first.map(text),
      may("readPayloads") && text("q"),
      h("button.button.primary", { id: "audit-search" }, "Search")),
    h("div.spread.top",
      disclosure("More filters", h("div.filters.even",
        Object.keys(fields).filter((name) => !first.includes(name)).map(text),
        field("Since", timeInput("since", query.since)),
        field("Until", timeInput("until", query.until)),
        choice("Order", "order", [["", "Newest first"], ["oldest", "Oldest first"]], query.order))),
      h("label.check", { title: "Handshakes, lists and looks at this console that went well" },
        input("routine", {
          id: "audit-routine", type: "checkbox", value: "show", onchange,
          checked: filterOf(query).routine === "show", disabled: Boolean(query.method),
        }), "Show routine")));
  return element;
}

function chips(query) {
  const set = Object.keys(labels).filter((name) => query[name]);
  const shown = (name) => (/since|until/.test(name) && isTime(query[name]) ? minute(query[name]) : query[name]);
  return set.length > 0 && h("div.actions",
    set.map((name) => h("a.chip", { href: href("audit", { ...query, [name]: "" }), title: "Remove this filter" },
      h("span.minor", labels[name]), shown(name), icon("close"))),
    link("audit", {}, "Clear all"));
}

function histogram(counts, query) {
  const pick = (since, until) => go({ ...query, live: "", since: since.toISOString(), until: until.toISOString() });
  const total = count(sum(Object.values(counts.total.outcomes)), "record");
  return card([total, h("span.minor", "since ", time(counts.searchedTo ?? counts.total.time))],
    chart({ label: "records over time", counts, series: groups, height: 96, pick }));
}

function gist(record) {
  if (!["ok", "running", "tool_error"].includes(record.outcome)) return record.reason;
  return /^\{./.test(record.arguments) && record.arguments !== "{}" && record.arguments;
}

function columnsFor(query) {
  const open = (record) => (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    showRecord(record, query);
  };
  const clipped = (text, kind = "") => h(`div.clipped.${kind}`, { title: text }, text);
  return [
    ["Time", (one) => h("a.whole", { href: href(recordPath(one.id)), onclick: open(one) }, time(one.time)), "when"],
    ["Outcome", (one) => outcomeBadge(one.outcome), "state"],
    ["Caller", (one) => [clipped(person(one) || one.address || (one.unreadable ? "Unknown" : "The gateway")), clipped(one.client, "minor")]],
    ["Request", (one) => [clipped(target(one) || one.method), target(one) && clipped(one.method, "minor")]],
    ["Arguments or reason", (one) => gist(one) && h("div.clamped.minor", gist(one).slice(0, 400)), "third"],
    ["Duration", (one) => duration(one.durationMs), "number.state"],
  ];
}

function pagedList(query, signal) {
  const columns = columnsFor(query);
  const load = (cursor) => get("audit", { ...filterOf(query), order: query.order, cursor }, signal);
  return region(signal, load, (first) => {
    if (first.records.length === 0 && !first.nextCursor) {
      const asEmail = query.subject?.includes("@") &&
        link("audit", { ...query, subject: "", email: query.subject }, " Look for it as an email address.");
      return h("div.card",
        empty("No records match", "Filters match whole values. Try fewer, a longer time, or routine records.", asEmail));
    }
    const list = table(columns, []);
    const status = h("span.minor", { role: "status" });
    let cursor;
    const more = button("Load more", async () => {
      more.disabled = true;
      await load(cursor).then((page) => add(page)[0]?.querySelector("a").focus(), (error) => fill(status, failure(error)));
      more.disabled = false;
    });
    function add(page) {
      const rows = page.records.map((record) => row(columns, record));
      list.tBodies[0].append(...rows);
      cursor = page.nextCursor;
      fill(more, page.searchedTo ? "Search further" : "Load more").hidden = !cursor;
      fill(status, count(list.tBodies[0].rows.length, "record"), cursor ? " so far" : " in all",
        page.searchedTo && [", searched to ", time(page.searchedTo)]);
      return rows;
    }
    add(first);
    return h("div.card.records", list, h("footer", status, more));
  });
}

function liveList(query, signal) {
  const columns = columnsFor(query);
  const list = table(columns, []);
  const status = h("div.live", { role: "status" }, "Connecting…");
  const shown = []; // newest first

  function merge(record) {
    const known = shown.findIndex((one) => one.id === record.id); // it may have been running then
    if (known >= 0) shown.splice(known, 1)[0].row.remove();
    const entry = { id: record.id, at: Date.parse(record.time), row: row(columns, record) };
    const older = shown.findIndex((one) => one.at <= entry.at);
    list.tBodies[0].insertBefore(entry.row, shown[older]?.row ?? null);
    shown.splice(older < 0 ? shown.length : older, 0, entry);
    shown.splice(liveRows).forEach((one) => one.row.remove());
  }

  function say(text, connected) {
    if (status.textContent !== text) fill(status, text);
    status.classList.toggle("on", connected);
  }

  async function follow(delay) {
    if (signal.aborted) return;
    if (document.hidden) return document.addEventListener("visibilitychange", () => follow(delay), { once: true, signal });
    const began = Date.now();
    const tail = { ...filterOf(query), since: "", until: "", limit: 100 };
    try {
      for await (const records of stream("GET", "audit/tail", { query: tail, signal })) {
        say(`Live. Records appear as they end, and the newest ${liveRows} stay.`, true);
        records.slice(-liveRows).forEach(merge);
      }
      say("The connection has ended. Reconnecting…", false);
    } catch (error) {
      if ([400, 401, 403].includes(error.status)) return status.replaceWith(failure(error));
      say(`Reconnecting… (${error.message})`, false);
    }
    const wait = Date.now() - began > 30_000 ? 2000 : delay;
    setTimeout(follow, wait, Math.min(wait * 3, 30_000));
  }

  follow(2000);
  return h("div.card.records", status, list);
}

export default function audit(context) {
  const { may, id, query, signal } = context;
  if (id) return recordPage(context);
  const filter = filterOf(query);
  const download = (format, label) => h("a.button", { href: url("audit/export", { ...filter, format }), download: true }, label);
  const live = button(query.live ? "Stop live tail" : "Live tail",
    () => go({ ...query, since: "", until: "", order: "", live: query.live ? "" : "1" }));
  live.id = "audit-live";
  return [
    heading("Audit log", "Every request, who made it, and how it ended.",
      live, download("jsonl", "Export JSON Lines"), download("csv", "Export CSV"), button("Verify the log", verify)),
    filterForm(query, may),
    chips(query),
    query.name?.includes("__") && !query.server &&
      notice("calm", "Calls are recorded under their server's own name for the tool: leave out the namespace."),
    !query.live && region(signal, () => get("audit/counts", filter, signal), (counts) => histogram(counts, query)),
    query.live ? liveList(query, signal) : pagedList(query, signal),
  ];
}
