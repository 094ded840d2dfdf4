import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { person } from "../format.js";
import { empty, facts, failure, field, form, heading, input, link, notice, region, remember, tags } from "../ui.js";
import { state } from "./connections.js";

const all = () => link("connections", {}, "See your connections");
const doubt = (problem) => notice("bad", `It is saved, but ${problem}. `);
const done = (server) => h("div.card", empty(`${server} is connected`, "Go back to your client: its tools appear there. ", all()));

function offer(me, connection, user) {
  const { server, type, shared, help, wanted, redirectUri } = connection;
  const problem = h("div", { role: "status" });
  const confirm = h("button.button.primary", type === "token" ? "Save token" : `Continue to ${server}`);
  async function submit({ token }) {
    confirm.disabled = true;
    try {
      const answer = await post(type === "token" ? "connections/token" : "connections/begin", { server, user, token });
      if (answer.url) location.assign(answer.url);
      else if (answer.problem) fill(problem, doubt(`${answer.problem}. Check the token, and enter it again`));
      else element.replaceWith(done(server));
    } catch (error) {
      fill(problem, failure(error));
    }
    confirm.disabled = false;
  }
  const element = form("card.stack.padded", submit,
    facts([
      ["Server", h("strong", server)],
      ["For", shared ? "Everyone whose roles allow this server" : person(me)],
      ["State", state(connection)],
      ["It also asks for", tags(wanted)],
      ["Redirect URI", redirectUri && h("code", redirectUri)],
    ]),
    shared && notice("warn", "All its users will act as the account that you choose next."),
    type === "oauth" && h("p.minor", `If ${server} says that it does not know this client, come back and try once more.`),
    help && h("p.prose", help),
    type === "token" && field("Your token", input("token", { type: "password", required: true }),
      `It is stored encrypted, and is given only to ${server}. No client or model sees it.`),
    problem,
    h("div.actions", confirm));
  return element;
}

/** The page of a connect link, and the one to which an authorization server sends the browser back. */
export default function connect({ me, query: { server, user, finish, response }, signal }) {
  const title = heading("Connect an account", "The gateway then uses it when your clients call that server.");
  if (finish) {
    remember("connect"); // the code is good once, and stays out of the history
    const result = h("div", { role: "status" }, "Connecting…");
    post("connections/finish", { server: finish, response: response || "?" }).then(
      (answer) => fill(result, answer.problem ? [doubt(answer.problem), all()] : done(answer.server)),
      (error) => fill(result, failure(error, " ", all())));
    return [title, result];
  }
  return [title, region(signal, () => get("connections", { server, user }, signal), ({ connections }) => {
    const found = connections.find((one) => one.server === server && one.type);
    return found ? offer(me, found, user)
      : h("div.card", empty("There is nothing to connect here", server && "The server is gone, or your roles do not allow it. ", all()));
  })];
}
