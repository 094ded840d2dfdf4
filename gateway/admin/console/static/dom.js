// All text reaches the page through this module, which shows what cannot be seen as an escape.

const unseen = /((?:[^\p{L}\p{M}\p{N}\p{P}\p{S} ]|[\p{Default_Ignorable_Code_Point}\u2800])+)/gu;

const escape = (text) =>
  text.split("").map((unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0")).join("");

export const visible = (text) => text.replace(unseen, escape);

function append(parent, child) {
  if (Array.isArray(child)) {
    child.forEach((one) => append(parent, one));
  } else if (child instanceof Node) {
    parent.append(child);
  } else if (child || child === 0) {
    String(child).split(unseen).forEach((part, i) => {
      if (part) parent.append(i % 2 ? h("span.escape", { title: "Invisible characters" }, escape(part)) : part);
    });
  }
}

function build(element, classes, children) {
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (typeof value === "function") element.addEventListener(name.slice(2), value);
      else if (name === "value") element.setAttribute(name, value ?? "");
      else if (value === true) element.setAttribute(name, "");
      else if (value !== false && value != null) element.setAttribute(name, visible(String(value)));
    }
  }
  append(element, children);
  return element;
}

/** h("a.button", {href, onclick}, ...children). The attributes are optional, and empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes.filter(Boolean), children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  append(element, children);
  return element;
}

/** Returns children that keep a text's line breaks and tabs. */
export const lines = (text) => text.split(/([\n\t])/).map((part, i) => (i % 2 ? new Text(part) : part));

let lastId = 0;
export const newId = () => `id-${++lastId}`;
