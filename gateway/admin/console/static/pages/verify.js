import { scan } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { dialog, facts, field, form, notice, region, stacked, table, time } from "../ui.js";

function report(found) {
  const intact = found.faults.length === 0;
  return [
    intact ? notice("good", `The log is intact: ${count(found.records, "record")} checked.`)
      : notice("bad", `The log is not as it was written: ${count(found.faults.length, "fault")}.`),
    intact && notice("warn", found.checkpoints === 0
      ? "Only checkpoints can show that the newest records, or all of a replica, were removed. None was given."
      : "The checkpoints cover the replicas below, up to these times. The removal of anything later would not show."),
    !intact && table([
      ["Entry", (fault) => stacked(h("code", fault.entry), time(fault.time))],
      ["Fault", (fault) => fault.message],
    ], found.faults),
    facts([
      ["Entries", number(found.entries)],
      ["Journals", `${number(found.journals)}, of which ${number(found.open)} open`],
      ["Kept since", time(found.horizon)],
      ["Signing keys", Object.entries(found.keys).map(([key, last]) => h("div", h("code", key), ", last used ", time(last)))],
      ["Checkpoints", `${number(found.checkpoints)}, and ${number(found.unsignedCheckpoints)} unsigned`],
      ["Covered", found.checkpoints > 0 && Object.entries(found.covered).map(([name, last]) => h("div", name, ", to ", time(last)))],
    ]),
  ];
}

export default function verify() {
  dialog("Verify the log", ({ signal }) => {
    const file = h("input", { type: "file", multiple: true });
    const content = form("stack", () => {
      const progress = h("progress", { "aria-label": "Checking the log" });
      const body = new Blob([...file.files].flatMap((one) => [one, "\n"]));
      const load = () => scan("POST", "audit/verify", { body, signal }, progress);
      const result = region(signal, load, report, { waiting: () => [h("p", "Checking. Close this to stop."), progress] });
      result.ariaLive = "polite";
      content.replaceWith(result);
      result.focus();
    },
    h("p", "This follows the signatures through the whole log, and names any entry that was changed, removed or inserted."),
    field("Checkpoints (optional)", file, "With the stderr logs of all replicas, it also notices if the newest entries were removed."),
    h("div.actions.end", h("button.button.primary", "Start")));
    return content;
  });
}
