import { withQuery } from "./api.js";
import { fill, h, lines, newId } from "./dom.js";
import { capital, count, moment } from "./format.js";
import { icon } from "./icons.js";
import { indent } from "./json.js";

export const href = (path, query) => withQuery(`#/${path}`, query);
export const link = (path, query, ...text) => h("a", { href: href(path, query) }, text);

/** Keeps a page's state in the URL, without drawing the page again. */
export const remember = (path, query) => history.replaceState(null, "", href(path, query));

export const button = (label, onclick, kind = "") => h(`button.button.${kind}`, { type: "button", onclick }, label);
export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const tags = (names) => names?.length > 0 && h("span.tags", names.map((name) => h("span.tag", name)));
export const notice = (tone, ...text) => h(`div.notice.${tone}`, text);
export const empty = (title, ...text) => h("div.empty", h("strong", title), h("p", text));
export const loading = () => h("div.loading", { role: "status" }, "Loading…");
export const stacked = (main, minor) => [h("div", main), minor && h("div.minor", minor)];
export const user = (who) => stacked(who.subject, who.email !== who.subject && who.email);
export const failure = (error, ...more) => h("div.notice.bad", { role: "alert" }, capital(error.message), more);

export const time = (value) =>
  value && h("time", { datetime: value, title: new Date(value).toISOString().replace(/T(.*)Z/, " $1 UTC") }, moment(value));

export const heading = (title, about, ...actions) =>
  h("header.heading", h("div", h("h1", { tabindex: -1 }, title), h("p", about)), h("div.actions", actions));

export const card = (title, body, ...actions) =>
  h("section.card", h("header", h("h2", title), h("div.actions", actions)), body);

export const disclosure = (summary, ...body) => h("details", h("summary", summary), body);

/** Lists the names of tools under their servers. */
export const toolsByServer = (tools) =>
  h("div.padded.stack", [...Map.groupBy(tools, (tool) => tool.server)].map(([server, some]) =>
    disclosure([h("strong", server), ` · ${count(some.length, "tool")}`], tags(some.map((tool) => tool.name)))));

/** Takes [name, value] pairs, and leaves out those with no value. */
export const facts = (pairs) =>
  h("dl.facts", pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h("dt", name), h("dd", value)]));

/** A column is [title, cell, class]. On a narrow screen each row becomes a list, with the titles as labels. */
export const row = (columns, item) =>
  h("tr", columns.map(([title, cell, kind = ""]) => h(`td.${kind}`, { "data-label": title }, h("div", cell(item)))));

export function table(columns, items) {
  const titles = columns.map(([title, , kind = ""]) =>
    h(`th.${kind}`, { scope: "col" }, title || h("span.unseen", "Actions")));
  return h("table", h("thead", h("tr", titles)), h("tbody", items.map((item) => row(columns, item))));
}

/** Draws a long list a part at a time. */
export function longTable(columns, items, size = 100) {
  const element = table(columns, items.slice(0, size));
  const body = element.tBodies[0];
  const more = h("footer", { hidden: items.length <= size }, button("Show more", () => {
    const rows = items.slice(body.rows.length, body.rows.length + size).map((item) => row(columns, item));
    body.append(...rows);
    rows[0].querySelector("a, button")?.focus();
    more.hidden = body.rows.length === items.length;
  }));
  return [element, more];
}

export const matches = (search, ...texts) =>
  search.toLowerCase().split(/\s+/).every((word) => texts.some((text) => text?.toLowerCase().includes(word)));

export function field(label, control, hint) {
  control.id ||= newId();
  const help = hint && h("small", { id: newId() }, hint);
  if (help) control.setAttribute("aria-describedby", help.id);
  return h("div.field", h("label", { for: control.id }, label), control, help);
}

export const input = (name, attributes) => h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });

/** An option is a text, or [value, label]. */
export function select(name, options, chosen = "", attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  return h("select", { name, ...attributes },
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/** Buttons of which one is pressed. choose can return false to keep the one that is. */
export function segments(label, options, chosen, choose) {
  const buttons = options.map((option) => h("button", {
    type: "button",
    "aria-pressed": String(option === chosen),
    onclick({ currentTarget }) {
      if (currentTarget.ariaPressed === "true" || choose(option) === false) return;
      buttons.forEach((one) => one.setAttribute("aria-pressed", one === currentTarget));
    },
  }, option));
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}

export function form(kind, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return h(`form.${kind}`, { onsubmit }, children);
}

export const code = (text) => h("pre.code", lines(text));

export function json(text) {
  const parts = indent(text).split(/("[^"\\]*(?:\\.[^"\\]*)*")/);
  return h("pre.code", parts.map((part, i) =>
    (i % 2 ? h(parts[i + 1].startsWith(":") ? "span.key" : "span.string", part) : lines(part))));
}

export function copyButton(text, label = "Copy") {
  const element = button(label, async () => {
    try {
      await navigator.clipboard.writeText(text);
      fill(element, "Copied");
    } catch {
      fill(element, "Not allowed: copy it by hand"); // as on plain HTTP, other than to this machine
    }
    setTimeout(() => fill(element, label), 2500);
  }, "small");
  element.setAttribute("aria-live", "polite");
  return element;
}

export function toast(...text) {
  const element = h("div.toast", text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), 6000);
}

/** Opens a modal dialog, of the kind "drawer" for one at the side. Its signal ends when it is closed. */
export function dialog(title, draw, kind = "") {
  const open = new AbortController();
  const id = newId();
  const close = () => element.close();
  const element = h(`dialog.${kind}`, { "aria-labelledby": id },
    h("header", h("h2", { id }, title), h("button.quiet", { "aria-label": "Close", onclick: close }, icon("close"))),
    h("div.body", draw({ close, signal: open.signal })));
  // A link to another page closes it by leaving this one.
  element.addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && close());
  element.addEventListener("close", () => {
    open.abort();
    element.remove();
    // What opened it may be gone, as a button is once its row is drawn anew.
    if (document.activeElement === document.body) document.querySelector("main h1")?.focus({ preventScroll: true });
  });
  document.body.append(element);
  element.showModal();
}

/** Asks before an action. run gets the values of the fields in body, and what it throws is shown. */
export function ask({ title, body, action, danger, run }) {
  dialog(title, ({ close, signal }) => {
    const problem = h("div");
    const confirm = h(`button.button.${danger ? "danger" : "primary"}`, action);
    const submit = async (values) => {
      confirm.disabled = true;
      try {
        await run(values);
        close();
      } catch (error) {
        if (signal.aborted) toast(capital(error.message));
        fill(problem, failure(error));
        confirm.disabled = false;
        confirm.focus();
      }
    };
    return form("stack", submit, body, problem, h("div.actions.end", button("Cancel", close), confirm));
  });
}

const pollTime = 30_000;

/**
 * Returns an element that shows draw(await load()), or that it is loading or has failed.
 * Its refresh() loads again behind what is shown, and its reload() in place of that.
 * Each request has an audit record, so it polls only while it is seen, and not under someone's hands.
 */
export function region(signal, load, draw, { poll, waiting = loading } = {}) {
  const element = h("div.region", { tabindex: -1 });
  let latest = 0;
  let shown;
  async function refresh() {
    const turn = ++latest;
    let content;
    try {
      const data = await load();
      const state = poll && JSON.stringify(data);
      if (turn !== latest || (poll && state === shown)) return;
      [content, shown] = [draw(data), state];
    } catch (error) {
      [content, shown] = [failure(error, button("Try again", element.reload, "small")), undefined];
    }
    if (turn !== latest || signal.aborted) return;
    keepFocus(() => fill(element, content));
  }
  function keepFocus(change) {
    const had = element.contains(document.activeElement);
    change();
    if (had) element.focus({ preventScroll: true });
  }
  element.refresh = refresh;
  element.reload = () => {
    shown = undefined;
    keepFocus(() => fill(element, waiting()));
    refresh();
  };
  element.reload();
  if (poll) {
    const busy = () => document.querySelector("dialog") || element.querySelector(":focus-visible, details[open]");
    const timer = setInterval(() => document.hidden || busy() || refresh(), pollTime);
    signal.addEventListener("abort", () => clearInterval(timer));
  }
  return element;
}
