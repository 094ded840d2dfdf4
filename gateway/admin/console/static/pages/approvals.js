import { get, post } from "../api.js";
import { h } from "../dom.js";
import { person } from "../format.js";
import { ask, badge, button, card, empty, facts, field, heading, input, json, link, region, time, toast, user } from "../ui.js";

const tones = { pending: "warn", approved: "good", denied: "bad" };
const name = (approval) => `${approval.server}/${approval.tool}`;

function decide(approval, verb, done) {
  const approving = verb === "approve";
  ask({
    title: approving ? "Approve this call?" : "Deny this call?",
    body: [
      h("p", h("b", person(approval)), approving ? " may then call " : " may not call ", h("code", name(approval)),
        approving ? " once, with exactly these arguments." : " with these arguments."),
      json(approval.arguments ?? "{}"),
      field("Comment (optional)", input("comment", { maxlength: 2000 }), !approving && "The caller is shown it."),
    ],
    action: approving ? "Approve call" : "Deny call",
    danger: !approving,
    async run({ comment }) {
      await post(`approvals/${encodeURIComponent(approval.id)}/${verb}`, { comment }).finally(done);
      toast(approving ? "The call is approved." : "The call is denied.");
    },
  });
}

function approvalCard(approval, { me, may }, done) {
  const pending = approval.state === "pending";
  const own = approval.subject === me.subject && approval.issuer === me.issuer;
  const choice = (label, verb, kind) => button(label, () => decide(approval, verb, done), kind);
  const actions = approval.mayDecide
    ? [approval.state !== "denied" && choice(pending ? "Deny" : "Withdraw", "deny"), pending && choice("Approve", "approve", "primary")]
    : pending && h("span.minor", own ? "Someone else must decide your own call" : "Your roles may not decide this call");
  return card([name(approval), badge(approval.state, tones[approval.state])], h("div.padded.pair",
    facts([
      ["Caller", user(approval)],
      ["Issuer", approval.issuer],
      ["Asked", time(approval.created)],
      ["Expires", time(approval.expires)],
      ["Rule", approval.rule],
      ["Decided by", approval.decidedBy],
      ["Comment", approval.comment],
      ["Approval", [h("code", approval.id), may("readRecords") && [" · ", link("audit", { callId: approval.callId }, "Records")]]],
    ]),
    approval.arguments ? json(approval.arguments)
      : h("p.minor", own || approval.mayDecide ? "The call has no arguments." : "Only its caller and approvers see the arguments."),
  ), actions);
}

export default function approvals(context) {
  const { me, signal } = context;
  const draw = (found) => (found.approvals.length === 0
    ? h("div.card", empty("No calls are waiting for you", "Your own held calls appear here, and those that your roles may decide."))
    : found.approvals
      .toSorted((a, b) => (b.state === "pending") - (a.state === "pending"))
      .map((approval) => approvalCard(approval, context, view.refresh)));
  const view = region(signal, () => get("approvals", {}, signal), draw, { poll: true });
  const about = me.approver ? "Calls that wait for a second person, oldest first." : "Calls that wait for an approver.";
  return [heading("Approvals", about, button("Refresh", view.reload)), view];
}
