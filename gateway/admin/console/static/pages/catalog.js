import { get } from "../api.js";
import { fill, h, lines } from "../dom.js";
import { count } from "../format.js";
import {
  badge, dialog, disclosure, empty, facts, field, form, heading, input, json, longTable, matches, region, remember, select,
} from "../ui.js";
import tryTool from "./try.js";

/** Adds to each item what lists show of its definition. */
export async function loadCatalog(query, signal) {
  const catalog = await get("catalog", query, signal);
  for (const item of catalog.items) {
    const { description, annotations } = JSON.parse(item.definition);
    item.description = typeof description === "string" ? description : "";
    item.readOnly = annotations?.readOnlyHint === true;
  }
  return catalog;
}

const traits = (item) => h("span.tags",
  item.kind !== "tool" && badge(item.kind),
  item.readOnly && badge("read-only", "good"),
  item.approval && badge(item.approval === "user" ? "user confirms" : "needs approval", "warn"),
  item.conditional && badge("conditional", "calm"));

function showItem(item, query) {
  dialog(item.name, ({ signal }) => [
    item.description && h("p.prose", lines(item.description)),
    facts([
      ["Server", item.server],
      ["Its own name", h("code", item.ownName)],
      ["Traits", traits(item).hasChildNodes() && traits(item)],
      ["Rule", item.rule],
    ]),
    disclosure("Definition", json(item.definition)),
    item.kind === "tool" && tryTool(item, query, signal),
  ], "drawer");
}

export default function catalog({ me, query, signal }) {
  const filters = h("div");
  const found = h("div.card");
  const summary = h("p.minor", { role: "status" });
  const columns = [
    ["Name", (item) => h("button.name", { onclick: () => showItem(item, query) }, item.name), "third"],
    ["Description", (item) => h("div.clamped", item.description.replace(/[\n\t]+/g, " ").slice(0, 300))],
    ["Server", (item) => item.server, "tight"],
    ["Traits", traits, "tight"],
  ];

  function list(items) {
    const shown = items.filter((item) => (!query.server || item.server === query.server) &&
      (!query.kind || item.kind === query.kind) && matches(query.search ?? "", item.name, item.description));
    fill(summary, `${count(shown.length, "item")}, as ${query.role ? `the role ${query.role} sees` : "you see"} them`);
    fill(found, shown.length > 0 ? longTable(columns, shown)
      : items.length > 0 ? empty("Nothing matches", "Try other words, or another server.")
      : empty("Nothing is allowed here", "No rule allows anything in this view, or its servers are down."));
  }

  function draw({ items, roles, profiles }) {
    const set = (then) => ({ target }) => {
      query[target.name] = target.value;
      remember("catalog", query);
      then();
    };
    const oninput = set(() => list(items));
    const onchange = set(() => view.reload());
    const choice = (label, name, none, options, events) =>
      field(label, select(name, [["", none], ...options], query[name], { id: `catalog-${name}`, ...events }));
    const focused = document.activeElement.id;
    fill(filters, form("filters", () => {},
      field("Search", input("search", { id: "catalog-search", type: "search", value: query.search, oninput })),
      choice("Server", "server", "All servers", new Set(items.map((item) => item.server)), { oninput }),
      choice("Kind", "kind", "All kinds", ["tool", "prompt", "resource", "template"], { oninput }),
      roles.length > 0 && choice("As seen by", "role", "Me", roles, { onchange }),
      choice("Profile", "profile", "None", profiles.length ? profiles : me.profiles, { onchange })));
    document.getElementById(focused)?.focus();
    list(items);
    return [summary, found];
  }

  const view = region(signal, () => loadCatalog({ role: query.role, profile: query.profile }, signal), draw);
  return [heading("Catalog", "The tools, prompts and resources that clients are offered. Open a tool to try it."), filters, view];
}
