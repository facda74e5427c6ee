// Reads tuples and headers from the text of an answer. `JSON.parse` would round a 64-bit integer, turn 1.0
// into 1, and reorder the keys of an object.

import { bytes, visible } from "./format.js";

/** @typedef {{kind: string, text: string}} Cell */

const BYTES_SHOWN = 24;

/**
 * The texts of a JSON array's items, or of an object's keys and values in turn.
 * @param {string} json
 */
export function pieces(json) {
  const found = [];
  let [depth, start] = [0, 0];
  for (let at = 0; at < json.length; at++) {
    const mark = json[at];
    if (mark === '"') {
      for (at++; at < json.length && json[at] !== '"'; at++) if (json[at] === "\\") at++;
    } else if (mark === "[" || mark === "{") {
      if (depth++ === 0) start = at + 1;
    } else if (mark === "]" || mark === "}" ? --depth === 0 : depth === 1 && (mark === "," || mark === ":")) {
      found.push(json.slice(start, at).trim());
      start = at + 1;
    }
  }
  return found.filter((piece) => piece !== "");
}

/**
 * The texts of a JSON object's values.
 * @param {string} json
 * @returns {Record<string, string>}
 */
export function members(json) {
  const all = pieces(json);
  return Object.fromEntries(all.flatMap((key, index) => (index % 2 ? [] : [[JSON.parse(key), all[index + 1]]])));
}

/**
 * A field, as text that is fit to show.
 * @param {string} json
 * @returns {Cell}
 */
export function cell(json) {
  if (json.startsWith('"')) {
    return json === '""' ? { kind: "blank", text: "empty" } : { kind: "string", text: visible(JSON.parse(json)) };
  }
  if (!json.startsWith("{")) return { kind: /^[tf]/.test(json) ? "bool" : "number", text: json };
  const [[kind, inner]] = Object.entries(members(json));
  if (kind === "json") return { kind, text: visible(inner) };
  const text = JSON.parse(inner);
  if (kind === "type") return { kind: "blank", text: `any ${text}` };
  return { kind, text: kind === "bytes" ? hex(text) : visible(text) };
}

/** @param {string} base64 */
function hex(base64) {
  const size = (base64.length / 4) * 3 - (base64.slice(-2).split("=").length - 1);
  const head = [...atob(base64.slice(0, (BYTES_SHOWN / 3) * 4))];
  const digits = head.map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0"));
  return [...digits, ...(size > BYTES_SHOWN ? ["…"] : []), `(${bytes(size)})`].join(" ");
}
