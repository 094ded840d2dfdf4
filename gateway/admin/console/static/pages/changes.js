import { get, post } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { ask, badge, button, card, disclosure, empty, heading, region, time, toast } from "../ui.js";

function diff(text) {
  const kinds = { "@": "minor", "+": "added", "-": "removed" };
  // The gateway has escaped invisible characters already.
  const marked = (line) => line.split(/(\\\\|\\u[0-9a-f]{4})/)
    .map((part, i) => (i % 2 && part[1] === "u" ? h("span.escape", part) : part));
  const body = text.replace(/^--- before\n\+\+\+ after\n/, "").trimEnd().split("\n");
  return h("pre.code.diff", body.map((line) => h(`span.${kinds[line[0]] ?? ""}`, marked(line))));
}

const what = (change) => badge(change.what.replace(/^the tool is |,.*/g, ""));

export default function changes({ signal }) {
  const accept = (server, digest, tools, single) => ask({
    title: single ? "Accept this tool?" : `Accept ${count(tools.length, "tool")}?`,
    body: h("p", "Clients of ", h("b", server), " then get ", h("code", tools.map((one) => one.tool).join(", ")),
      " as shown here. If a definition has changed again since, nothing is accepted."),
    action: "Accept as shown",
    async run() {
      const order = { server, digest, tools: single ? [tools[0].tool] : undefined };
      const { accepted } = await post("changes/accept", order).finally(view.refresh);
      toast(`${count(accepted.length, "definition")} accepted.`);
    },
  });
  function withheldCard({ server, digest, tools }) {
    const one = (change) => [
      h("div.spread", h("h3", h("code", change.tool), what(change), h("span.minor", time(change.time))),
        button("Accept", () => accept(server, change.digest, [change], true), "small")),
      diff(change.diff),
    ];
    return card([server, badge(`${count(tools.length, "tool")} withheld`, "warn")], h("div.padded.stack", tools.map(one)),
      tools.length > 1 && button("Accept all", () => accept(server, digest, tools), "primary"));
  }
  const recentChange = (change) => disclosure(
    [h("code", `${change.server}/${change.tool}`), " ", what(change), " ", h("span.minor", time(change.time))], diff(change.diff));
  const view = region(signal, () => get("changes", {}, signal), ({ withheld, recent }) => [
    withheld.length > 0 ? withheld.map(withheldCard)
      : h("div.card", empty("No tools are withheld", "New and changed tools of a server with pin: true wait here.")),
    card("Recent changes", recent.length > 0 ? h("div.padded.stack", recent.map(recentChange)) : empty("No tool has changed")),
  ]);
  return [
    heading("Changed tools", "A tool's description steers the model, so read what changed before you accept it.",
      button("Refresh", view.reload)),
    view,
  ];
}
