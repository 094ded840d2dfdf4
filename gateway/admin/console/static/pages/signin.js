import { request, withQuery } from "../api.js";
import { fill, h } from "../dom.js";
import { failure, field, form, input, notice } from "../ui.js";

export default function signIn(reason, provider, done) {
  const problem = h("div", { role: "status" }, reason && notice("warn", reason));
  const token = input("token", { type: "password", required: true });
  const confirm = h(provider ? "button.button" : "button.button.primary", provider ? "Use this token" : "Sign in");

  async function submit() {
    const credential = token.value.trim().replace(/^Bearer\s+/i, "");
    confirm.disabled = true;
    try {
      if (!/^[!-~]+$/.test(credential)) throw new Error("That is not a token or a key: it has spaces or other signs in it.");
      const me = await request("POST", "session", { headers: { Authorization: `Bearer ${credential}` }, signingIn: true });
      token.value = "";
      done(me);
    } catch (error) {
      fill(problem, failure(error));
      token.select();
    }
    confirm.disabled = false;
  }

  return h("main.gate",
    h("div.brand", h("img", { src: "logo.svg", alt: "" }), "MCP Gateway"),
    form("card.stack.padded", submit,
      h("h1", "Sign in"),
      problem,
      provider && h("a.button.primary", { href: withQuery(provider, { to: location.hash.slice(1) }) }, "Sign in with your company account"),
      field(provider ? "Or with a token or an API key" : "Token or API key", token, "It is exchanged for a cookie that lasts up to 12 hours. This page does not keep it."),
      confirm),
    !provider && h("p.minor", "No token? Ask whoever runs the gateway for a key. On its own machine, ",
      h("code", "gateway token"), " makes one."));
}
