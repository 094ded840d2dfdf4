import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import {
  ask, badge, button, code, copyButton, dialog, empty, field, heading, input, longTable, matches, notice, region, select,
  stacked, tags, time, toast, user,
} from "../ui.js";

const names = (text) => text.split(",").map((name) => name.trim()).filter(Boolean);

function showKey(made) {
  dialog(`The key for ${made.subject}`, ({ close }) => [
    notice("warn", "Copy it now. It is shown only this once."),
    made.warning && notice("warn", made.warning),
    code(made.key),
    h("div.actions.end", copyButton(made.key, "Copy key"), button("Done", close, "small.primary")),
  ]);
}

const create = (done) => ask({
  title: "Create an API key",
  body: [
    field("Subject", input("subject", { required: true, autofocus: true }), "Who uses it, as rules and records name them."),
    field("Roles", input("roles"), "Separated by commas."),
    h("div.filters", field("Groups", input("groups")), field("Email", input("email", { type: "email" }))),
    field("Note", input("note")),
    field("Expires after", select("ttl", [1, 7, 30, 90, 365].map((n) => [`${n}d`, n > 1 ? `${n} days` : "1 day"]), "90d")),
  ],
  action: "Create key",
  async run(values) {
    showKey(await post("keys", { ...values, roles: names(values.roles), groups: names(values.groups) }));
    done();
  },
});

export default function keys({ me, signal }) {
  const revoke = (key) => ask({
    title: "Revoke this key?",
    body: [
      h("p", "The key ", h("code", key.id), " of ", h("b", key.subject),
        " stops working, and its streams and running calls end. This cannot be undone."),
      key.id === me.credentialId && notice("warn", "You are signed in with this key."),
    ],
    action: "Revoke key",
    danger: true,
    async run() {
      await post(`keys/${encodeURIComponent(key.id)}/revoke`);
      toast("The key is revoked.");
      view.refresh();
    },
  });
  const columns = [
    ["Subject", user],
    ["Key", (key) => stacked(h("code", key.id), key.note)],
    ["Roles", (key) => tags([...key.roles, ...(key.groups ?? []).map((group) => `group:${group}`)])],
    ["State", (key) => badge(key.state, { active: "good", revoked: "bad" }[key.state])],
    ["Created", (key) => stacked(time(key.created), `by ${key.createdBy}`)],
    ["Ends", (key) => time(key.revoked ?? key.expires)],
    ["", (key) => key.state === "active" && button("Revoke", () => revoke(key), "small"), "number"],
  ];
  const found = h("div.card");
  let all = [];
  function list() {
    const shown = all.filter((key) => matches(search.value, key.id, key.subject, key.email, key.note, key.state, ...key.roles));
    return fill(found, shown.length > 0 ? longTable(columns, shown)
      : all.length > 0 ? empty("No key matches")
      : empty("No API keys yet", "A key suits a bot or a job that cannot sign in. The role admin can create one."));
  }
  const search = input("search", { type: "search", oninput: list });
  const view = region(signal, () => get("keys", {}, signal), (answer) => {
    all = answer.keys.toReversed();
    return list();
  });
  return [
    heading("API keys", "Long-lived credentials for bots and jobs, newest first.",
      me.roles.includes("admin") && button("Create a key", () => create(view.refresh), "primary")),
    h("div.filters.short", field("Search", search)),
    view,
  ];
}
