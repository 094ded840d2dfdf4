import { fill, h, svg } from "./dom.js";
import { clock, compact, day, minute, number, sum } from "./format.js";

const margin = { top: 8, right: 8, bottom: 22, left: 54 };
const hour = 3_600_000;

function valueTicks(most, wanted) {
  const rough = Math.max(most / wanted, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((n) => n * power >= rough) * power;
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, i) => i * step);
}

/** Returns round local times, as [time, label]. */
function timeTicks(from, to, wanted) {
  const rough = (to - from) / wanted;
  const usual = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * 60_000);
  const step = usual.find((ms) => ms >= rough) ?? Math.ceil(rough / (24 * hour)) * 24 * hour;
  const ticks = [];
  const at = new Date(from);
  for (at.setHours(0, 0, 0, 0); at <= to; at.setMinutes(at.getMinutes() + step / 60_000)) {
    if (at >= from) ticks.push([+at, at.getHours() || at.getMinutes() ? clock(at) : day(at)]);
  }
  return ticks;
}

function bars(series, steps, x, y) {
  const width = x(1) - x(0);
  const gap = Math.min(width * 0.25, 4);
  return steps.map((step, i) => {
    let base = 0;
    return series.filter((one) => one.value(step) > 0).map((one) => {
      const bottom = y(base);
      base += one.value(step);
      const height = Math.max(bottom - y(base), 1);
      return svg(`rect.bar.${one.tone}`, { x: x(i) + gap / 2, y: bottom - height, width: width - gap, height });
    });
  });
}

function curves(series, steps, x, y) {
  return series.map((one) => {
    const values = steps.map(one.value);
    const segment = (value, i) => `${values[i - 1] === undefined ? "M" : "L"}${x(i + 0.5)} ${y(value)}h0`;
    return svg(`path.curve.${one.tone}`, { d: values.map((v, i) => (v === undefined ? "" : segment(v, i))).join("") });
  });
}

/**
 * Draws an answer of audit/counts as stacked bars, or as lines. A series is {name, tone, value(step)}.
 * pick, if given, gets the start and the end of the step that is chosen.
 */
export function chart({ label, counts, series, asLines, format = number, axis = compact, height = 190, pick }) {
  const { steps } = counts;
  const stepMs = counts.stepSeconds * 1000;
  const from = Date.parse(steps[0].time);
  const peaks = steps.map((step) => series.map((one) => one.value(step) ?? 0));
  const most = Math.max(...peaks.map((values) => (asLines ? Math.max(...values) : sum(values))));
  const levels = valueTicks(most, height > 120 ? 4 : 2);
  const floor = height - margin.bottom;
  let current = steps.length - 1;
  let width = 600; // until it is laid out
  const x = (i) => margin.left + (i / steps.length) * (width - margin.left - margin.right);
  const y = (value) => floor - (value / levels.at(-1)) * (floor - margin.top);

  const key = (one) => h("span", h(`i.swatch.${one.tone}`), one.name);
  const picture = svg("svg", { height, "aria-hidden": "true" });
  const cursor = svg("rect.cursor", { y: margin.top, height: floor - margin.top, width: 0 });
  const readout = h("div.readout", { role: "status" });

  function draw() {
    width = plot.clientWidth;
    if (width <= margin.left + margin.right) return;
    const times = timeTicks(from, from + steps.length * stepMs, Math.max((width - margin.left) / 80, 2))
      .map(([time, text]) => [x((time - from) / stepMs), text])
      .filter(([left]) => left < width - 18);
    fill(picture, cursor,
      levels.map((level) => [
        svg("line.grid", { x1: margin.left, x2: width - margin.right, y1: y(level), y2: y(level) }),
        svg("text", { x: margin.left - 8, y: y(level) + 4, "text-anchor": "end" }, axis(level)),
      ]),
      times.map(([left, text]) => svg("text", { x: left, y: height - 4, "text-anchor": "middle" }, text)),
      (asLines ? curves : bars)(series, steps, x, y),
      most === 0 && svg("text", { x: x(steps.length / 2), y: floor / 2, "text-anchor": "middle" }, "None in this time"));
    if (readout.hasChildNodes()) show(current);
  }

  function show(i) {
    current = Math.min(Math.max(i, 0), steps.length - 1);
    const start = from + current * stepMs;
    cursor.setAttribute("x", x(current));
    cursor.setAttribute("width", x(1) - x(0));
    fill(readout, h("strong", minute(start), " – ", (stepMs < 24 * hour ? clock : minute)(start + stepMs)),
      series.map((one) => h("div", key(one), h("b", format(one.value(steps[current]))))));
    const left = current < steps.length / 2 ? x(current + 1) + 8 : x(current) - 8 - readout.offsetWidth;
    readout.style.left = `${Math.max(Math.min(left, width - readout.offsetWidth), 0)}px`;
  }

  function hide() {
    fill(readout);
    cursor.setAttribute("width", 0);
  }

  const point = (event) => show(Math.floor((event.clientX - plot.getBoundingClientRect().left - x(0)) / (x(1) - x(0))));
  const choose = () => pick?.(new Date(from + current * stepMs), new Date(from + (current + 1) * stepMs));
  const plot = h(pick ? "div.plot.pickable" : "div.plot", {
    tabindex: 0,
    role: "application",
    "aria-label": `Chart of ${label}. The arrow keys read its values${pick ? ", and Enter shows the records" : ""}.`,
    onpointermove: point,
    onpointerleave: hide,
    onfocus: () => show(current),
    onblur: hide,
    onclick(event) {
      point(event);
      if (event.pointerType !== "touch") choose(); // a tap is the only way to read a value
    },
    onkeydown(event) {
      const next = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: steps.length }[event.key];
      if (event.key === "Enter") choose();
      if (next === undefined) return;
      event.preventDefault();
      show(next);
    },
  }, picture, readout);
  new ResizeObserver(draw).observe(plot);
  return h("figure.chart", plot, h("figcaption", series.map(key)));
}
