import { post } from "../api.js";
import { fill, h, lines } from "../dom.js";
import { duration } from "../format.js";
import { elements, fault, indent, members, object, string } from "../json.js";
import { ask, badge, code, disclosure, failure, field, form, json, loading, notice, segments, select } from "../ui.js";

/** Returns a field for a property of an input schema, whose read() gives JSON text, or "" if it is left out. */
function property(name, schemaText, required, given) {
  const schema = members(schemaText);
  const type = string(schema.get("type"));
  const choices = type === "boolean" ? ["true", "false"] : elements(schema.get("enum"));
  // A text that the field could not give back as it is, is edited as JSON.
  const asText = type === "string" && !choices.length && (!given || /^[^\r]+$/.test(string(given) ?? ""));
  let control;
  if (choices.length) {
    control = select("", [["", "Not set"], ...choices.map((text) => [text, string(text) ?? text])], given, { required });
  } else {
    control = h("textarea", { required, rows: 1, spellcheck: "false", placeholder: schema.get("default") });
    control.value = (asText ? string(given) : given) ?? "";
  }
  const kind = [type ?? "any", !asText && !choices.length && !/number|integer/.test(type) && "as JSON", required && "required"];
  const label = [h("code", name), " ", h("span.minor", kind.filter(Boolean).join(", "))];
  return {
    name,
    element: field(label, control, lines(string(schema.get("description")) ?? "")),
    read() {
      if (control.value === "") return "";
      if (asText) return JSON.stringify(control.value);
      if (fault(control.value)) throw new Error(`The value of ${name} is not valid JSON: ${fault(control.value)}`);
      return control.value;
    },
  };
}

// Each editor starts from arguments as JSON text, and its read() gives them back.
const editors = {
  Form(text, schema) {
    const given = members(text);
    const required = elements(schema.get("required")).map(string);
    const known = members(schema.get("properties"));
    const fields = [...new Set([...known.keys(), ...given.keys()])]
      .map((name) => property(name, known.get(name), required.includes(name), given.get(name)));
    return {
      element: fields.length ? fields.map((one) => one.element) : h("p.minor", "Its schema names no arguments."),
      read: () => object(fields.map((one) => [one.name, one.read()]).filter(([, value]) => value)),
    };
  },
  JSON(text) {
    const control = h("textarea.raw", { name: "arguments", spellcheck: "false" });
    control.value = indent(text);
    return {
      element: field("Arguments", control),
      read() {
        const problem = fault(control.value) || (control.value.trim().startsWith("{") ? "" : "it must start with {");
        if (problem) throw new Error(`The arguments are not a JSON object: ${problem}`);
        return control.value;
      },
    };
  },
};

function outcome({ result, error, durationMs }) {
  const parts = members(result);
  const texts = elements(parts.get("content")).map((part) => string(members(part).get("text"))).filter(Boolean);
  const failed = error || parts.get("isError") === "true";
  return [
    h("h3", "Result", failed ? badge("error", "bad") : badge("ok", "good"), h("span.minor", duration(durationMs))),
    error && notice("bad", error),
    texts.map(code),
    result && (texts.length ? disclosure("The whole result", json(result)) : json(result)),
  ];
}

export default function tryTool(tool, { role, profile }, signal) {
  const schema = members(members(tool.definition).get("inputSchema"));
  let editor = editors.Form("{}", schema);
  const fields = h("div.stack", editor.element);
  const output = h("div.stack", { "aria-live": "polite" });
  const start = h("button.button.primary", "Run");

  /** Returns the arguments, or else shows what is wrong with them. */
  function read() {
    try {
      return editor.read();
    } catch (error) {
      fill(output, failure(error));
    }
  }

  async function run(text) {
    start.disabled = true;
    fill(output, loading());
    const body = object([["name", JSON.stringify(tool.name)], ["arguments", text]]);
    fill(output, await post("tools/call", body, { query: { profile }, signal }).then(outcome, failure));
    start.disabled = false;
    start.focus();
    output.scrollIntoView({ block: "nearest" });
  }

  function submit() {
    const text = read();
    if (!text) return;
    if (tool.readOnly) return run(text);
    ask({
      title: "Run this tool?",
      body: [h("p", h("code", tool.name), " is not marked read-only, so it may change or delete real data."), json(text)],
      action: "Run the tool",
      danger: true,
      run: () => void run(text),
    });
  }

  const modes = segments("How to enter arguments", Object.keys(editors), "Form", (mode) => {
    const text = read();
    if (!text) return false;
    editor = editors[mode](text, schema);
    fill(fields, editor.element);
    fill(output);
  });
  return form("stack.divided", submit,
    h("div.spread", h("h3", "Try it"), modes),
    notice("calm", `This is a real call. It runs with your own roles${role ? `, not as ${role}` : ""}, and is audited.`),
    fields, h("div", start), output);
}
