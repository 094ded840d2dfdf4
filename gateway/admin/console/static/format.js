// Locales use spaces and marks that dom.js would show as escapes.
const plain = (format) => (value) => format.format(value).replace(/\p{Z}/gu, " ").replace(/\p{Cf}/gu, "");

function dates(options) {
  const format = plain(new Intl.DateTimeFormat(undefined, options));
  return (time) => format(new Date(time));
}

const dayParts = { month: "short", day: "numeric" };
const clockParts = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const withSeconds = dates({ ...dayParts, ...clockParts, second: "2-digit" });
const withYear = dates({ year: "numeric", ...dayParts, ...clockParts });

export const day = dates(dayParts);
export const clock = dates(clockParts);
export const minute = dates({ ...dayParts, ...clockParts });
export const moment = (time) =>
  (new Date(time).getFullYear() === new Date().getFullYear() ? withSeconds : withYear)(time);

export const number = plain(new Intl.NumberFormat());
export const compact = plain(new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 }));
export const percent = plain(new Intl.NumberFormat(undefined, { style: "percent", maximumFractionDigits: 1 }));
const significant = plain(new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3 }));

export function duration(ms) {
  if (ms === undefined) return "–";
  if (ms < 1000) return `${significant(ms < 10 ? Math.round(ms * 10) / 10 : Math.round(ms))} ms`;
  return ms < 120_000 ? `${significant(ms / 1000)} s` : `${significant(ms / 60_000)} min`;
}

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const person = (who) => who.email || who.subject;
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
