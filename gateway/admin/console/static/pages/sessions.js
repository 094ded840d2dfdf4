import { get, request } from "../api.js";
import { h } from "../dom.js";
import { person } from "../format.js";
import {
  ask, badge, button, empty, field, form, heading, input, link, longTable, notice, region, remember, stacked, time, toast, user,
} from "../ui.js";

export default function sessions({ may, query, signal }) {
  const end = (session) => ask({
    title: "End this session?",
    body: h("p", "The streams and running calls of ", h("b", person(session)), " in ", h("b", session.client || "this session"),
      " end. The client can start another: to keep it out, add a block."),
    action: "End session",
    danger: true,
    async run() {
      await request("DELETE", `sessions/${encodeURIComponent(session.id)}`);
      toast("The session has ended.");
      view.refresh();
    },
  });
  const id = (one) => h("code", one.id);
  const columns = [
    ["User", user],
    ["Client", (one) => stacked(one.client, one.protocol)],
    ["State", (one) => (one.active ? badge("active", "good") : badge("idle"))],
    ["Last used", (one) => time(one.lastUsed)],
    ["Session", (one) => (may("readRecords") ? link("audit", { session: one.id, routine: "show" }, id(one)) : id(one))],
    ["", (one) => button("End", () => end(one), "small"), "number"],
  ];
  const view = region(signal, () => get("sessions", { user: query.user }, signal), (found) => [
    found.more && notice("calm", "These are the most recently used. Name a user to find others."),
    h("div.card", found.sessions.length > 0 ? longTable(columns, found.sessions)
      : empty(query.user ? "This user has no sessions" : "No sessions", "Clients of revision 2026-07-28 work without one.")),
  ], { poll: true });
  const search = (values) => {
    query.user = values.user.trim();
    remember("sessions", query);
    view.reload();
  };
  return [
    heading("Sessions", "The clients that are connected, most recently used first."),
    form("filters.short", search, field("Subject or email address", input("user", { value: query.user })), h("button.button", "Find")),
    view,
  ];
}
