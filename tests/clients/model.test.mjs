// The dashboard's arithmetic and geometry, on answers that a real cluster gives too rarely to wait for.

import assert from "node:assert/strict";
import { test } from "node:test";
import { KnownNodes } from "../../gateway/page/known-nodes.js";
import { Rates } from "../../gateway/page/rates.js";
import { layOut } from "../../gateway/page/tree-layout.js";
import { branchOf, noShape, shapeOf } from "../../gateway/page/tree-shape.js";

/** @import { Cluster, Report, Subscriber } from "../../gateway/page/answers.js" */

/**
 * @param {string} id
 * @returns {Report}
 */
function report(id, uptime_ms = 0, delivered = 0, receipt_latency = [0, 0, 0]) {
  const counters = /** @type {Report["counters"]} */ ({ delivered, published: 0, bytes_sent: 0, bytes_received: 0 });
  return { id, name: id, addr: "127.0.0.1:1", version: "", uptime_ms, peers: 0, doomed: [], counters, receipt_latency };
}

/**
 * @param {...Report} nodes
 * @returns {Cluster}
 */
function cluster(...nodes) {
  const quiet = { silent: [], links: [], trees: [], publishers: [], subscribers: [], events: [] };
  return { self: "a", nodes, cut_off: false, subscribers_cut: false, receipt_latency_bounds_ms: [1, 11], ...quiet };
}

/**
 * @param {string} id
 * @param {Subscriber["state"]} state
 * @returns {Subscriber}
 */
function subscriber(id, state = "ok", tree = "t") {
  return { id, name: id, pattern: tree, tree, queue: null, behind: 0, state };
}

/**
 * The same parents in each of the trees `t` and `**`.
 * @param {Record<string, string | null>} parents "root" for a root.
 */
function shape(parents, subscribers = Object.keys(parents).map((id) => subscriber(id))) {
  const knownNodes = new KnownNodes();
  knownNodes.update(cluster(...Object.keys(parents).map((id) => report(id))), 0);
  const nodes = Object.entries(parents).map(([id, parent]) => ({
    id,
    root: parent === "root",
    parent: parent === "root" ? null : parent,
  }));
  const trees = ["t", "**"].map((name) => ({ name, nodes }));
  return shapeOf({ ...cluster(), trees, subscribers }, knownNodes.nodes, noShape(), 0);
}

test("a node that appears, restarts or vanishes makes no spike, and a cached answer no dip", () => {
  const rates = new Rates();
  [
    cluster(report("a", 1000, 10)),
    cluster(report("a", 2000, 20), report("b", 9000, 1e6)),
    cluster(report("a", 2000, 20), report("b", 9000, 1e6)),
    cluster(report("a", 3000, 30), report("b", 10_000, 1e6 + 5)),
    cluster(report("a", 4000, 40), report("b", 300, 2)),
    cluster(report("a", 5000, 50)),
  ].forEach((answer, index) => {
    rates.update(answer, index * 500);
  });
  assert.deepEqual(
    rates.samples.map((sample) => sample.throughput.delivered),
    [10, 15, 10, 10],
  );
});

test("latency is that of the new receipts only, and stops at the last bound", () => {
  const rates = new Rates();
  rates.update(cluster(report("a", 1000, 0, [500, 500, 500])), 0);
  rates.update(cluster(report("a", 2000, 0, [500, 580, 600])), 1000);
  rates.update(cluster(report("a", 3000, 0, [500, 580, 600])), 2000);
  assert.deepEqual(
    rates.samples.map((sample) => sample.receipts),
    [{ p50: 7.25, p99: 11 }, null],
  );
});

test("a node goes from silent to doomed to gone, and is then forgotten", () => {
  const knownNodes = new KnownNodes();
  const silent = [{ id: "b", name: null, addr: "127.0.0.1:2" }];
  const states = [
    cluster(report("a"), report("b")),
    { ...cluster(report("a")), silent },
    { ...cluster({ ...report("a"), doomed: ["b"] }), silent },
    cluster(report("a")),
    cluster(report("a")),
  ].map((answer, index) => {
    knownNodes.update(answer, index * 10_000);
    return knownNodes.nodes.get("b")?.state;
  });
  assert.deepEqual(states, ["alive", "silent", "doomed", "gone", undefined]);
});

test("two roots, a missing parent and loops are all drawn", () => {
  const forest = shape({ a: "root", b: "root", c: "x", d: "e", e: "d", f: "f", g: null });
  const orphans = [...forest.branches.values()].filter((branch) => branch.orphan).map((branch) => branch.id);
  assert.deepEqual(
    forest.roots.map(({ id }) => id),
    ["a", "b"],
  );
  assert.deepEqual(orphans, ["c", "e", "f", "g"]);
  assert.equal(branchOf(forest, "x")?.role, "missing");
  assert.equal(layOut(forest, 800, 340).places.size, 8);
});

test("a topic's forest has its subscribers in all trees and the way to them, and nobody else", () => {
  const subscribers = [
    subscriber("x", "absent"),
    subscriber("c", "slow"),
    subscriber("c"),
    subscriber("d", "ok", "**"),
  ];
  const { branches } = shape({ a: "root", b: "a", c: "b", d: "a", e: "a" }, subscribers);
  assert.deepEqual(
    [...branches.values()].map((it) => [it.tree, it.id, it.role, it.subscriber?.state, it.parent?.id]),
    [
      ["**", "a", "root", undefined, undefined],
      ["**", "d", "subscriber", "ok", "a"],
      ["t", "a", "root", undefined, undefined],
      ["t", "b", "relay", undefined, "a"],
      ["t", "c", "subscriber", "slow", "b"],
      ["t", "x", "absent", "absent", "a"],
    ],
  );
});

test("a tree of 200 nodes fits its box with no mark on another", () => {
  const parents = Array.from({ length: 200 }, (_, n) => [`n${n}`, n === 0 ? "root" : `n${Math.floor((n - 1) / 14)}`]);
  const { places, width, height } = layOut(shape(Object.fromEntries(parents)), 800, 340);
  assert.deepEqual([places.size, width, height], [200, 800, 340]);
  for (const a of places.values()) {
    for (const b of places.values()) assert.ok(a === b || Math.hypot(a.x - b.x, a.y - b.y) > a.radius + b.radius);
  }
});
