import { sum } from "./format.js";
import { badge } from "./ui.js";

function group(name, tone, outcomes) {
  return { name, tone, outcomes, value: (step) => sum(outcomes.map((outcome) => step.outcomes[outcome] ?? 0)) };
}

// Each is a series for a chart.
export const answered = group("Answered", "calm", ["ok", "input_required"]);
export const failed = group("Failed", "bad", ["tool_error", "error", "timeout", "unknown"]);
export const refused = group("Refused", "warn", ["denied", "unauthenticated", "limited"]);
export const groups = [answered, failed, refused, group("Cancelled or running", "idle", ["cancelled", "running"])];

export const outcomeName = (outcome) => outcome.replace("_", " ");

export const outcomeBadge = (outcome) =>
  badge(outcomeName(outcome), outcome === "ok" ? "good" : groups.find((one) => one.outcomes.includes(outcome))?.tone);
