// What the three plots show.

/** @import { PeerEvent } from "./answers.js" */
/** @import { Sample } from "./rates.js" */

import { byId } from "./dom.js";
import { bytes, latency, rate } from "./format.js";
import { Plot } from "./plot.js";
import { HISTORY_MS } from "./rates.js";

export class Plots {
  #messages = new Plot(byId("plot-messages"));
  #bytes = new Plot(byId("plot-bytes"));
  #latency = new Plot(byId("plot-latency"));

  /**
   * @param {Sample[]} samples
   * @param {PeerEvent[]} events
   * @param {number} now
   */
  draw(samples, events, now) {
    const time = {
      ages: samples.map((sample) => now - sample.at),
      dooms: events
        .filter((event) => event.type === "doomed" && event.age_ms < HISTORY_MS)
        .map((event) => event.age_ms),
    };
    /**
     * @param {string} name
     * @param {(sample: Sample) => number | undefined} pick
     */
    const series = (name, pick) => ({ name, values: samples.map((sample) => pick(sample) ?? null) });

    this.#messages.draw({
      ...time,
      title: "Messages a second",
      series: [
        series("delivered", ({ throughput }) => throughput.delivered),
        series("published", ({ throughput }) => throughput.published),
      ],
      format: rate,
    });
    this.#bytes.draw({
      ...time,
      title: "Traffic a second",
      series: [
        series("sent", ({ throughput }) => throughput.bytes_sent),
        series("received", ({ throughput }) => throughput.bytes_received),
      ],
      format: bytes,
    });
    const source = samples.some((sample) => sample.receipts) ? "receipts" : "roundTrips";
    this.#latency.draw({
      ...time,
      title: source === "receipts" ? "Receipt latency" : "Round trip to peers",
      series: [series("p50", (sample) => sample[source]?.p50), series("p99", (sample) => sample[source]?.p99)],
      format: latency,
      logarithmic: true,
    });
  }
}
