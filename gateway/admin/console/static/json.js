// Payloads stay JSON text from the wire to the screen and back. As values they would lose
// the digits of large numbers, the order of keys, and any key that is there twice.

const token = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const payloadKeys = new Set(['"arguments"', '"result"', '"definition"']);

export const tokens = (text) => text.match(token) ?? [];
export const nesting = (part) => (part === "{" || part === "[" ? 1 : part === "}" || part === "]" ? -1 : 0);

function endOfValue(parts, start) {
  let end = start;
  let depth = 0;
  do depth += nesting(parts[end++]);
  while (depth > 0 && end < parts.length);
  return end;
}

/** Reads an answer of the API, with each payload in it as JSON text. */
export function parse(text) {
  const parts = tokens(text);
  const out = [];
  for (let i = 0; i < parts.length; ) {
    const payload = parts[i - 1] === ":" && payloadKeys.has(parts[i - 2]);
    const end = payload ? endOfValue(parts, i) : i + 1;
    out.push(payload ? JSON.stringify(parts.slice(i, end).join("")) : parts[i]);
    i = end;
  }
  return JSON.parse(out.join(""));
}

/** Returns the texts of an array's elements, or of an object's keys and values in turn. */
function inside(text, opener) {
  const parts = text?.trimStart().startsWith(opener) ? tokens(text) : [];
  const all = [];
  for (let i = 1; i < parts.length - 1; ) {
    const end = endOfValue(parts, i);
    all.push(parts.slice(i, end).join(""));
    i = end + 1;
  }
  return all;
}

export const elements = (text) => inside(text, "[");

/** Returns a Map from an object's keys to the texts of its values. */
export function members(text) {
  const all = inside(text, "{");
  return new Map(all.flatMap((key, i) => (i % 2 ? [] : [[JSON.parse(key), all[i + 1]]])));
}

export const object = (entries) => `{${[...entries].map(([key, text]) => `${JSON.stringify(key)}:${text}`)}}`;

export const string = (text) => (text?.startsWith('"') ? JSON.parse(text) : undefined);

/** Returns why a text is not JSON, or "". */
export function fault(text) {
  try {
    JSON.parse(text);
    return "";
  } catch (error) {
    return error.message;
  }
}

export function indent(text) {
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, 40));
  return tokens(text).map((part, i, parts) => {
    depth += nesting(part);
    if (nesting(part) > 0) return nesting(parts[i + 1]) < 0 ? part : part + newLine();
    if (nesting(part) < 0) return nesting(parts[i - 1]) > 0 ? part : newLine() + part;
    return part === "," ? part + newLine() : part === ":" ? ": " : part;
  }).join("");
}
