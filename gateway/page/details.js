// What is known of one node.

/** @import { Cluster } from "./answers.js" */
/** @import { Throughput } from "./rates.js" */
/** @import { KnownNodes } from "./known-nodes.js" */
/** @import { Shape } from "./tree-shape.js" */

import { byId, say, setFacts, setText } from "./dom.js";
import { bytes, count, duration, latency, plural, rate, visible } from "./format.js";
import { STATE_NAMES } from "./known-nodes.js";
import { describe } from "./tree-drawing.js";
import { branchOf } from "./tree-shape.js";

const TONES = /** @type {const} */ ({ alive: "good", silent: "warn", doomed: "bad", gone: "plain" });
const UNKNOWN = "–";

/**
 * @param {string} id
 * @param {KnownNodes} known
 * @param {Cluster} cluster
 * @param {Throughput | null} throughput
 * @param {Shape} shape
 */
export function showDetails(id, known, cluster, throughput, shape) {
  const node = known.nodes.get(id);
  const report = node?.report;
  const branch = branchOf(shape, id);
  const state = node?.state ?? "gone";
  const roles = [
    node && (node.guest ? "guest" : "member"),
    id === cluster.self && "serves this page",
    branch && describe(branch, known),
    shape.publishers.includes(id) && "publisher",
    node && node.doomedBy > 0 && `doomed by ${plural(node.doomedBy, "node")}`,
    report && !node.answers && "figures from its last answer",
  ];
  setText(byId("node-name"), known.nameOf(id));
  setText(byId("node-id"), id);
  byId("node-state").hidden = false;
  say(byId("node-state"), TONES[state], STATE_NAMES[state]);
  setText(byId("node-role"), roles.filter(Boolean).join(" · "));

  const roundTrip = cluster.links.find((peer) => peer.id === id)?.round_trip_ms ?? null;
  const counters = report?.counters;
  const total = (/** @type {"published" | "delivered"} */ name) =>
    counters ? count(counters[name]) + (throughput?.[name] ? ` · ${rate(throughput[name])}/s` : "") : UNKNOWN;
  const pair = (/** @type {number | undefined} */ first, /** @type {number | undefined} */ second, format = count) =>
    first === undefined || second === undefined ? UNKNOWN : `${format(first)} / ${format(second)}`;
  setFacts(byId("node-facts"), [
    ["Address", node?.addr ? visible(node.addr, 60) : UNKNOWN],
    ["Version", report ? visible(report.version, 24) : UNKNOWN],
    ["Up for", report ? duration(report.uptime_ms) : UNKNOWN],
    ["Round trip from here", roundTrip === null ? UNKNOWN : latency(roundTrip)],
    ["Peers / connections", pair(report?.peers, counters?.connections)],
    ["Sent / received", pair(counters?.bytes_sent, counters?.bytes_received, bytes)],
    ["Retained / cached", pair(counters?.retained_bytes, counters?.cached_bytes, bytes)],
    ["Published", total("published")],
    ["Delivered", total("delivered")],
    ["Complete / incomplete", pair(counters?.complete, counters?.incomplete)],
    ["With no subscriber", counters ? count(counters.no_subscribers) : UNKNOWN],
    ["Resends / replays", pair(counters?.resends, counters?.replays)],
    ["Duplicates dropped", counters ? count(counters.duplicates) : UNKNOWN],
    ["Gaps", counters ? count(counters.gaps) : UNKNOWN, counters?.gaps ? "warn" : undefined],
  ]);
}
