import { get, post, request } from "../api.js";
import { h } from "../dom.js";
import { capital } from "../format.js";
import {
  ask, badge, button, card, empty, heading, href, link, longTable, region, stacked, tags, time, toast, user,
} from "../ui.js";

const states = {
  none: ["Not connected", ""],
  connected: ["Connected", "good"],
  lapsed: ["Login ended", "warn"],
  refused: ["Token refused", "bad"],
  unused: ["Not in use", ""],
};

export const state = (connection) =>
  (connection.state === "connected" && connection.wanted ? badge("Needs more access", "warn") : badge(...states[connection.state]));

function accounts(everyone, signal) {
  const remove = ({ server, shared, issuer, subject, by }) => ask({
    title: `Disconnect ${server}?`,
    body: h("p", shared ? "Nobody can use this server until an administrator connects it again. " : `The gateway forgets the tokens of ${by}. `,
      "Calls that are running there end."),
    action: "Disconnect",
    danger: true,
    async run() {
      await post("connections/remove", { server, shared, issuer, subject });
      toast(`${capital(server)} is disconnected.`);
      view.refresh();
    },
  });
  const columns = [
    ["Server", (one) => stacked(h("strong", one.server), one.shared && "One account for everyone")],
    everyone && ["User", (one) => !one.shared && user({ subject: one.subject, email: one.by })],
    ["State", (one) => stacked(state(one), one.state === "unused" && "The server is gone, or has another address or kind of login")],
    ["Since", (one) => stacked(time(one.connected), one.shared && one.by && `by ${one.by}`)],
    ["Scopes", (one) => tags(one.scopes)],
    ["", (one) => h("div.actions.end",
      !everyone && one.type && h("a.button.small", { href: href("connect", { server: one.server }) }, one.state === "none" ? "Connect" : "Connect again"),
      one.state !== "none" && button("Disconnect", () => remove(one), "small")), "number"],
  ].filter(Boolean);
  const view = region(signal, () => get("connections", { all: everyone }, signal), ({ connections }) =>
    card("Accounts at servers", connections.length > 0 ? longTable(columns, connections)
      : everyone ? empty("Nobody has connected an account") : empty("Nothing to connect", "None of your servers takes an account of yours.")));
  return view;
}

function clients(me, everyone, signal) {
  const end = (login) => ask({
    title: `Revoke the access of ${login.client ?? "this browser"}?`,
    body: h("p", "Its tokens stop working, and its streams and running calls end. Its user can sign in again."),
    action: "Revoke access",
    danger: true,
    async run() {
      await request("DELETE", `logins/${encodeURIComponent(login.id)}`);
      toast("Its access is revoked.");
      view.refresh();
    },
  });
  const columns = [
    everyone && ["User", user],
    ["Client", (login) => stacked(login.client ?? (login.id === me.credentialId ? "The console, in this browser" : "The console"), login.redirectUri)],
    ["Profile", (login) => login.profile],
    ["Signed in", (login) => time(login.created)],
    ["Last checked", (login) => time(login.renewed)],
    ["", (login) => login.id !== me.credentialId && button("Revoke", () => end(login), "small"), "number"],
  ].filter(Boolean);
  const view = region(signal, () => get("logins", { all: everyone }, signal), ({ logins }) =>
    card("Clients that are signed in", logins.length > 0 ? longTable(columns, logins) : empty("No client is signed in")));
  return view;
}

export default function connections({ me, may, query, signal }) {
  const everyone = may("administer") && query.all === "true";
  return [
    heading("Connections", everyone ? "Everyone's accounts at servers, and the clients that act for them." : "Your accounts at servers, and the clients that act for you.",
      may("administer") && link("connections", { all: !everyone }, everyone ? "Show mine" : "Show everyone's")),
    accounts(everyone, signal),
    me.signIn && clients(me, everyone, signal),
  ];
}
