// Turns values into short text.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** Characters that show nothing or reorder their neighbours. The joiners that scripts and emoji need stay. */
const UNSEEN = /(?!\u200c|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
/** @type {Record<string, string>} */
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/**
 * Makes anyone's text fit to show: cut to `limit`, with what cannot be seen spelled out.
 * @param {string} text
 */
export function visible(text, limit = 300) {
  const head = text.length > limit ? `${text.slice(0, limit).replace(/\p{Cs}$/u, "")}…` : text;
  return head.replace(UNSEEN, (unseen) => ESCAPES[unseen] ?? `\\u{${unseen.codePointAt(0)?.toString(16)}}`);
}

/** @param {string} id */
export function shortId(id) {
  return id.slice(0, 4);
}

/** @param {number} value */
export function count(value) {
  return whole.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function rate(value) {
  return compact.format(value);
}

/** @param {number} value */
export function perSecond(value) {
  return `${rate(Number(value.toFixed(value < 10 ? 1 : 0)))}/s`;
}

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const step = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), units.length - 1);
  return `${rough.format(value / 1000 ** step)} ${units[step]}`;
}

/** @param {number} ms */
export function latency(ms) {
  if (ms < 1) return `${Math.round(ms * 1000)} µs`;
  return ms < 1000 ? `${rough.format(ms)} ms` : `${rough.format(ms / 1000)} s`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** @param {number} epochMs */
export function clock(epochMs) {
  return timeOfDay.format(epochMs);
}

/** @param {unknown} error */
export function reason(error) {
  const text = visible(error instanceof Error ? error.message : String(error), 400);
  return /[.…]$/.test(text) ? text : `${text}.`;
}
