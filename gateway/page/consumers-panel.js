// The chosen stream: what it keeps, and its consumers.

/** @import { Consumer, StoredStream } from "./answers.js" */
/** @import { Cell } from "./list-table.js" */

import { byId, setFacts, setText, typed } from "./dom.js";
import { bytes, count, duration, plural, visible } from "./format.js";
import { setRows } from "./list-table.js";

/**
 * @param {string} name
 * @param {StoredStream | null} stream Null if no stream of that name is listed.
 */
export function drawConsumers(name, stream) {
  const consumers = stream?.consumers ?? [];
  const cut = stream && stream.consumer_count > consumers.length;
  const furthest = cut ? `, the ${consumers.length} furthest behind of ${count(stream.consumer_count)}` : "";
  setText(byId("consumers-status"), name ? `of ${visible(name, 128)}${furthest}` : "");
  setFacts(byId("stream-facts"), stream ? factsOf(stream) : []);
  setRows(typed("consumers", HTMLTableElement), consumers.map(consumerRow));
  const missing = name ? "This stream is not listed now." : "Choose a stream.";
  const none = stream ? `None yet. Start one with “rootcast stream consume ${visible(name, 128)} NAME”.` : missing;
  setText(byId("consumers-empty"), consumers.length > 0 ? "" : none);
}

/**
 * @param {StoredStream} stream
 * @returns {Parameters<typeof setFacts>[1]}
 */
function factsOf({ patterns, first, last, max_age_ms, max_bytes, latest, outages }) {
  const limits = [
    latest && "the latest of each topic",
    max_age_ms && `for ${duration(max_age_ms)}`,
    max_bytes && `up to ${bytes(max_bytes)}`,
  ];
  /** @type {Parameters<typeof setFacts>[1]} */
  const facts = [
    [patterns.length === 1 ? "Pattern" : "Patterns", visible(patterns.join(", "), 200)],
    ["Sequence", first === 0 ? "no messages" : `${count(first)} to ${count(last)}`],
    ["Keeps", limits.filter(Boolean).join(", ") || "everything"],
  ];
  if (outages.length > 0) facts.push(["Without a majority", plural(outages.length, "time"), "warn"]);
  return facts;
}

/** @param {Consumer} consumer */
function consumerRow({ name, filter, workers, pending, parked }) {
  /** @type {Cell[]} */
  const cells = [
    workers === 0 && pending > 0 ? { text: "none", tone: "warn" } : { text: count(workers) },
    { text: count(pending) },
    { text: count(parked), tone: parked > 0 ? "bad" : undefined },
  ];
  return { label: visible(name, 128), note: visible(filter ?? "", 80), cells };
}
