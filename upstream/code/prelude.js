// Sets up a script's globals, and returns the function that runs it. The arguments are the worker's.
(function (call, log, finish) {
  "use strict";
  const { stringify, rawJSON } = JSON;
  const exact = (_, value) => (typeof value === "bigint" ? rawJSON(String(value)) : value instanceof Set || value instanceof Map ? [...value] : value);
  const show = (value) => (typeof value === "string" ? value : value instanceof Error ? String(value) : (stringify(value, exact) ?? String(value)));
  const print = (...values) => log(values.map(show).join(" ") + "\n");
  const placeOf = (error) => /script:(\d+)/.exec(error?.stack)?.[1];

  globalThis.console = { log: print, info: print, warn: print, error: print, debug: print };
  Number.prototype.toLocaleString = function () { return String(this); }; // the engine's takes a locale for a radix

  const caller = (name, raw) => (args) => {
    const error = new Error(); // made here, where the script's line is known
    return new Promise((resolve, reject) => {
      call(name, stringify(args ?? {}, exact), raw, resolve, (message) => reject(Object.assign(error, { message, tool: name })));
    });
  };
  globalThis.tools = new Proxy({}, {
    // An object with a "then" is taken for a promise.
    get: (_, name) => (typeof name !== "string" || name === "then" || name === "toJSON" ? undefined : Object.assign(caller(name, false), { raw: caller(name, true) })),
  });

  return async (script) => {
    try {
      const value = await script();
      finish(value === undefined ? undefined : show(value), "");
    } catch (error) {
      const line = placeOf(error);
      finish(undefined, (show(error) || "an empty error") + (line ? ` (line ${line})` : ""));
    }
  };
})
