import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import {
  ask, badge, button, empty, field, heading, input, longTable, notice, region, select, stacked, time, toast,
} from "../ui.js";

const hints = {
  tool: "Its name as clients see it, or SERVER/NAME.",
  server: "Its key under mcpServers, or its namespace.",
  user: "A subject or an email address.",
  token: "The token or key, or its credential id. Only the id is stored.",
};
const spans = [["", "Until it is lifted"], ["1h", "1 hour"], ["4h", "4 hours"], ["24h", "1 day"], ["7d", "7 days"]];

const blocked = (block) => h("code", [block.server, block.name].filter(Boolean).join("/"));

function blockFields() {
  const hint = h("span");
  const what = input("what", { required: true });
  const issuer = field("Issuer (optional)", input("issuer"), "Without it, the user is blocked whoever signed their token.");
  const kind = select("kind", Object.keys(hints), "tool", { onchange: adapt, autofocus: true });
  function adapt() {
    fill(hint, hints[kind.value]);
    what.type = kind.value === "token" ? "password" : "text";
    issuer.hidden = issuer.querySelector("input").disabled = kind.value !== "user";
  }
  adapt();
  return [
    h("p", "A block holds whatever roles allow, for admins too, and ends the calls that are running."),
    field("Kind", kind),
    field("What to block", what, hint),
    issuer,
    field("Reason", input("reason", { required: true }), "For the audit log. Callers are not shown it."),
    field("For how long", select("for", spans)),
  ];
}

export default function blocks({ signal }) {
  const warning = h("div", { role: "status" });
  const add = () => ask({
    title: "Add a block",
    body: blockFields(),
    action: "Block",
    danger: true,
    async run(values) {
      const block = await post("blocks", { ...values, what: values.what.trim(), for: values.for || undefined });
      fill(warning, block.warning && notice("warn", block.warning));
      toast("The block is added.");
      view.refresh();
    },
  });
  const lift = (block) => ask({
    title: "Lift this block?",
    body: [
      h("p", `The ${block.kind} `, blocked(block), " gets what roles allow again. It was blocked for this reason: ", block.reason),
      field("Why it is lifted (optional)", input("reason")),
    ],
    action: "Lift block",
    async run({ reason }) {
      await post("blocks/remove", { kind: block.kind, server: block.server, name: block.name, issuer: block.issuer, reason });
      fill(warning);
      toast("The block is lifted.");
      view.refresh();
    },
  });
  const columns = [
    ["Kind", (block) => badge(block.kind)],
    ["Blocked", (block) => stacked(blocked(block), block.issuer)],
    ["Reason", (block) => block.reason],
    ["Added", (block) => stacked(time(block.created), `by ${block.createdBy}`)],
    ["Until", (block) => time(block.until) ?? "It is lifted"],
    ["", (block) => button("Lift", () => lift(block), "small"), "number"],
  ];
  const view = region(signal, () => get("blocks", {}, signal), (found) => h("div.card", found.blocks.length > 0
    ? longTable(columns, found.blocks)
    : empty("Nothing is blocked", "A block holds on every replica within two seconds.")), { poll: true });
  return [
    heading("Blocks", "Stop a server, a tool, a user or a token during an incident.", button("Add a block", add, "primary")),
    warning,
    view,
  ];
}
