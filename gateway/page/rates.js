// Turns the nodes' counters into rates and latencies over time.
//
// Differences are taken for each node, by its own clock, and only then summed. So a node that
// appears, vanishes or restarts makes no spike, and a cached answer makes no dip.

/** @import { Cluster, Report } from "./answers.js" */

/** @typedef {{published: number, delivered: number, bytes_sent: number, bytes_received: number}} Throughput */
/** @typedef {{p50: number, p99: number}} Quantiles */
/** @typedef {{at: number, throughput: Throughput, receipts: Quantiles | null, roundTrips: Quantiles | null}} Sample */

export const HISTORY_MS = 60_000;
/** After a longer silence the plots show a hole, not an average that nobody saw. */
export const HOLE_MS = 6000;
const SMOOTHING_MS = 900;
const RATE_COUNTERS = /** @type {const} */ (["published", "delivered", "bytes_sent", "bytes_received"]);

export class Rates {
  /** @type {Sample[]} */
  samples = [];
  /** @type {Map<string, Report[]>} Each node's last few distinct answers, oldest first. */
  #recent = new Map();
  #updatedAt = 0;

  /**
   * @param {Cluster} cluster
   * @param {number} now
   */
  update(cluster, now) {
    const before = now - this.#updatedAt > HOLE_MS ? new Map() : this.#recent;
    this.#updatedAt = now;
    const fresh = cluster.nodes.some((node) => before.get(node.id)?.at(-1).uptime_ms !== node.uptime_ms);
    this.#recent = new Map(cluster.nodes.map((node) => [node.id, extend(before.get(node.id) ?? [], node)]));
    this.samples = this.samples.filter((sample) => now - sample.at <= HISTORY_MS);

    const measured = [...this.#recent.values()].filter((reports) => reports.length > 1);
    if (!fresh || measured.length === 0) return;
    const throughput = noThroughput();
    const receipts = new Array(cluster.receipt_latency_bounds_ms.length + 1).fill(0);
    for (const reports of measured) {
      const own = throughputOf(reports);
      for (const name of RATE_COUNTERS) throughput[name] += own[name];
      reports.at(-1)?.receipt_latency.forEach((total, bucket) => {
        receipts[bucket] += total - reports[0].receipt_latency[bucket];
      });
    }
    this.samples.push({
      at: now,
      throughput,
      receipts: histogramQuantiles(receipts, cluster.receipt_latency_bounds_ms),
      roundTrips: listQuantiles(cluster.links.flatMap((peer) => (peer.state === "alive" && peer.round_trip_ms) || [])),
    });
  }

  /** @param {string} id */
  of(id) {
    const reports = this.#recent.get(id) ?? [];
    return reports.length > 1 ? throughputOf(reports) : null;
  }
}

/**
 * @param {Report[]} reports
 * @param {Report} next
 */
function extend(reports, next) {
  const last = reports.at(-1);
  if (last?.uptime_ms === next.uptime_ms) return reports;
  const continues =
    last &&
    last.uptime_ms < next.uptime_ms &&
    RATE_COUNTERS.every((name) => last.counters[name] <= next.counters[name]);
  if (!continues) return [next];
  const kept = [...reports, next];
  while (next.uptime_ms - kept[1].uptime_ms >= SMOOTHING_MS) kept.shift();
  return kept;
}

/** @returns {Throughput} */
function noThroughput() {
  return { published: 0, delivered: 0, bytes_sent: 0, bytes_received: 0 };
}

/** @param {Report[]} reports At least two. */
function throughputOf(reports) {
  const [first, last] = [reports[0], reports[reports.length - 1]];
  const seconds = (last.uptime_ms - first.uptime_ms) / 1000;
  const throughput = noThroughput();
  for (const name of RATE_COUNTERS) throughput[name] = (last.counters[name] - first.counters[name]) / seconds;
  return throughput;
}

/**
 * Interpolates within a bucket, as Prometheus does. What lies above the last bound counts as that bound.
 * @param {number[]} cumulative
 * @param {number[]} bounds
 */
function histogramQuantiles(cumulative, bounds) {
  const total = cumulative[bounds.length];
  if (!(total > 0)) return null;
  const at = (/** @type {number} */ share) => {
    const bucket = cumulative.findIndex((receipts) => receipts >= share * total);
    if (bucket === bounds.length) return bounds[bucket - 1];
    const [below, floor] = bucket === 0 ? [0, 0] : [cumulative[bucket - 1], bounds[bucket - 1]];
    return floor + ((bounds[bucket] - floor) * (share * total - below)) / (cumulative[bucket] - below);
  };
  return { p50: at(0.5), p99: at(0.99) };
}

/** @param {number[]} values */
function listQuantiles(values) {
  if (values.length === 0) return null;
  const sorted = [...values].sort((a, b) => a - b);
  const at = (/** @type {number} */ share) => sorted[Math.ceil(share * sorted.length) - 1];
  return { p50: at(0.5), p99: at(0.99) };
}
