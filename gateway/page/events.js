// The list of peer events, newest first.

/** @import { Cluster, PeerChange } from "./answers.js" */

import { byId, html } from "./dom.js";
import { clock, shortId, visible } from "./format.js";

const MOST_ROWS = 200;

/** @type {Record<PeerChange, string>} */
const TONES = { joined: "good", pardoned: "good", doomed: "warn", killed: "bad", left: "plain" };

export class EventLog {
  #list = byId("events");
  #source = { id: "", uptime: 0 };
  #newest = -1;

  /** @param {Cluster} cluster */
  update({ self, nodes, events }) {
    const uptime = nodes.find((node) => node.id === self)?.uptime_ms ?? this.#source.uptime;
    // A restarted gateway numbers its events from the start.
    if (self !== this.#source.id || uptime < this.#source.uptime) {
      this.#list.replaceChildren();
      this.#newest = -1;
    }
    this.#source = { id: self, uptime };

    const fresh = events.filter((event) => event.seq > this.#newest).sort((a, b) => a.seq - b.seq);
    for (const { seq, age_ms, type, peer, name } of fresh.slice(-MOST_ROWS)) {
      const badge = html("span", { class: "badge", "data-tone": TONES[type] ?? "plain" }, type);
      const who = html("bdi", { title: `${visible(name ?? "", 128)} ${peer}` }, visible(name ?? shortId(peer), 128));
      this.#list.prepend(html("li", {}, html("time", {}, clock(Date.now() - age_ms)), badge, who));
      this.#newest = seq;
    }
    while (this.#list.children.length > MOST_ROWS) this.#list.lastElementChild?.remove();
    byId("events-empty").hidden = this.#list.children.length > 0;
  }
}
