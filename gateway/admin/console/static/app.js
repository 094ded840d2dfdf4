import { request, session } from "./api.js";
import { fill, h } from "./dom.js";
import { capital, person } from "./format.js";
import { icon } from "./icons.js";
import { button, empty, failure, heading, href, link, toast } from "./ui.js";
import access from "./pages/access.js";
import approvals from "./pages/approvals.js";
import audit from "./pages/audit.js";
import blocks from "./pages/blocks.js";
import catalog from "./pages/catalog.js";
import changes from "./pages/changes.js";
import connect from "./pages/connect.js";
import connections from "./pages/connections.js";
import keys from "./pages/keys.js";
import overview from "./pages/overview.js";
import servers from "./pages/servers.js";
import sessions from "./pages/sessions.js";
import signIn from "./pages/signin.js";

// A page needs any one of its permissions.
const pages = [
  { group: "Monitor", path: "overview", title: "Overview", draw: overview, needs: ["readRecords", "administer"] },
  { group: "Monitor", path: "audit", title: "Audit log", draw: audit, needs: ["readRecords"] },
  { group: "Monitor", path: "servers", title: "Servers", draw: servers, needs: ["administer"] },
  { group: "Monitor", path: "sessions", title: "Sessions", draw: sessions, needs: ["administer"] },
  { group: "Control", path: "approvals", title: "Approvals", draw: approvals },
  { group: "Control", path: "changes", title: "Changed tools", draw: changes, needs: ["administer"] },
  { group: "Control", path: "keys", title: "API keys", draw: keys, needs: ["administer"] },
  { group: "Control", path: "blocks", title: "Blocks", draw: blocks, needs: ["administer"] },
  { group: "Use", path: "catalog", title: "Catalog", draw: catalog },
  { group: "Use", path: "me", title: "My access", draw: access },
  { group: "Use", path: "connections", title: "Connections", draw: connections, listed: () => Boolean(me.connects || me.signIn) },
  { path: "connect", title: "Connect an account", draw: connect, listed: () => false },
];

const root = document.getElementById("app");
let me;
let visit = new AbortController();
let lastPath;
let provider; // where a browser signs in with the company account, if it can

const may = (permission) => me.permissions.includes(permission);
const allowed = (page) => page.needs?.some(may) ?? true;

function leavePage() {
  visit.abort();
  visit = new AbortController();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}

function unavailable(page) {
  const way = link("me", {}, "See what you have access to");
  if (!page) return [heading("Page not found"), h("div.card", empty("The console has no page at this address", way))];
  const reason = `It needs the permission ${page.needs.join(" or ")}, which an administrator can give you with a role. `;
  return [heading(page.title), h("div.card", empty("You may not open this page", reason, way))];
}

function route() {
  if (!me) return;
  leavePage();
  const [, named, id, search] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)/);
  const path = named || (allowed(pages[0]) ? "overview" : me.approver ? "approvals" : "me");
  const page = pages.find((one) => one.path === path);
  const context = { me, may, id, query: Object.fromEntries(new URLSearchParams(search)), signal: visit.signal };
  const focused = path === lastPath && document.activeElement.id;
  const main = fill(root.querySelector("main"), page && allowed(page) ? page.draw(context) : unavailable(page));
  document.title = `${page?.title ?? "Page not found"} · MCP Gateway`;
  for (const item of root.querySelectorAll("nav a")) item.ariaCurrent = item.hash === href(path) ? "page" : null;
  root.querySelector(".menu").ariaExpanded = "false";
  if (lastPath) (document.getElementById(focused) ?? main.querySelector("h1")).focus({ preventScroll: true });
  scrollTo(0, 0);
  lastPath = path;
}

function themeButton() {
  const { dataset } = document.documentElement;
  const label = () => [icon("theme"), `Theme: ${dataset.theme}`];
  const element = h("button.quiet", {
    onclick() {
      dataset.theme = { system: "light", light: "dark" }[dataset.theme] ?? "system";
      fill(element, label());
      localStorage.setItem("mcp-gateway-theme", dataset.theme);
    },
  }, label());
  return element;
}

async function signOut() {
  try {
    await request("DELETE", "session");
    showSignIn();
  } catch (error) {
    if (me) toast("You are still signed in. ", capital(error.message));
  }
}

function showConsole(caller) {
  [me, lastPath, provider] = [caller, undefined, caller.signIn];
  const groups = Map.groupBy(pages.filter((page) => allowed(page) && (page.listed?.() ?? true)), (page) => page.group);
  const menu = h("button.quiet.menu", {
    "aria-label": "Menu",
    onclick: () => (menu.ariaExpanded = String(menu.ariaExpanded !== "true")),
  }, icon("menu"));
  const skip = (event) => {
    event.preventDefault();
    root.querySelector("h1").focus();
  };
  fill(root, h("div.shell",
    h("a.skip.button", { href: "#", onclick: skip }, "Skip to content"),
    h("aside.sidebar",
      h("div.brand", h("img", { src: "logo.svg", alt: "" }), "MCP Gateway", menu),
      h("nav", { "aria-label": "Pages" }, [...groups].map(([name, members]) => [
        groups.size > 2 && h("div.group", name),
        members.map((page) => link(page.path, {}, icon(page.path), page.title)),
      ])),
      h("footer",
        h("div.who", h("strong", person(me)), h("div.minor", me.roles.join(", ") || "No roles")),
        themeButton(),
        h("button.quiet", { onclick: signOut }, icon("leave"), "Sign out"))),
    h("main")));
  route();
}

function showSignIn(reason) {
  me = undefined;
  leavePage();
  document.title = "Sign in · MCP Gateway";
  fill(root, signIn(reason, provider, showConsole)).querySelector("a.button, input").focus();
}

async function start() {
  try {
    showConsole(await request("GET", "me", { signingIn: true }));
  } catch (error) {
    provider = error.signIn;
    if (error.status === 401) showSignIn();
    else if (error.status === 403) showSignIn(capital(error.message));
    else fill(root, h("main.gate", failure(error, button("Try again", start, "small"))));
  }
}

session.addEventListener("unauthenticated", ({ detail }) => {
  provider = detail.signIn;
  if (me) showSignIn(`You were signed out: ${detail.message}`);
});
addEventListener("hashchange", route);
start();
