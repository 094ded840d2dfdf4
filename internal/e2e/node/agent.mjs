// A tool loop with the official OpenAI client. It prints the model's last answer.
// Usage: node agent.mjs GATEWAY TOKEN MODEL-URL
import OpenAI from "openai";

const [gateway, token, baseURL] = process.argv.slice(2);
const model = new OpenAI({ baseURL, apiKey: "none" });
const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };

const { tools } = await (await fetch(`${gateway}/v1/tools`, { headers })).json();
const messages = [{ role: "user", content: "What is 2 + 3?" }];
for (;;) {
  const { message } = (await model.chat.completions.create({ model: "any", messages, tools })).choices[0];
  if (!message.tool_calls?.length) {
    console.log(message.content);
    break;
  }
  const answer = await fetch(`${gateway}/v1/tools/call`, { method: "POST", headers, body: JSON.stringify(message) });
  messages.push(message, ...(await answer.json()).messages);
}
