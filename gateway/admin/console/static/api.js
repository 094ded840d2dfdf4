import { parse } from "./json.js";

/** Has the event "unauthenticated", whose detail is the error. */
export const session = new EventTarget();

export function withQuery(path, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
}

export const url = (path, query) => withQuery(`api/${path}`, query);

async function send(method, path, { query, body, headers, signal, signingIn } = {}) {
  let response;
  try {
    response = await fetch(url(path, query), { method, body, headers, signal });
  } catch (error) {
    throw signal?.aborted ? error : new Error("The gateway cannot be reached.");
  }
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  const message = failure?.error ?? `The answer was HTTP ${response.status}.`;
  const error = Object.assign(new Error(message), { status: response.status, signIn: failure?.signIn });
  if (response.status === 401 && !signingIn) session.dispatchEvent(new CustomEvent("unauthenticated", { detail: error }));
  throw error;
}

export const request = async (method, path, options) => parse(await (await send(method, path, options)).text());

export const get = (path, query, signal) => request("GET", path, { query, signal });

/** Takes a value, or JSON text. */
export function post(path, body = {}, options = {}) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return request("POST", path, { ...options, body: text, headers: { "Content-Type": "application/json" } });
}

/** Yields the lines of a JSON Lines stream as they come. An empty batch shows that it is open. */
export async function* stream(method, path, options) {
  const response = await send(method, path, { ...options, headers: { Accept: "application/x-ndjson" } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const texts = (rest + chunk.value).split("\n");
    rest = texts.pop();
    const lines = texts.filter(Boolean).map(parse);
    yield lines.filter((line) => !line.error);
    if (lines.at(-1)?.error) throw new Error(lines.at(-1).error);
  }
}

/** Runs a request that reads much of the audit log, and moves a progress element. */
export async function scan(method, path, options, progress) {
  for await (const lines of stream(method, path, options)) {
    for (const line of lines) {
      if (line.result) return JSON.parse(line.result); // a report, with no payload in it
      progress.value = line.progress;
    }
  }
  throw new Error("The connection ended before the result came.");
}
