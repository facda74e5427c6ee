// The view of stores and streams. The gateway searches and cuts the lists, so they may have any length.

/** @import { Overview, StreamSummary } from "./answers.js" */
/** @import { Cell, Row } from "./list-table.js" */

import { choose, chosen, preselect } from "./address.js";
import { drawConsumers } from "./consumers-panel.js";
import { byId, setText, typed } from "./dom.js";
import { bytes, count, duration, plural, visible } from "./format.js";
import { getJson, withToken } from "./gateway.js";
import { linkIsDown, linkIsUp } from "./link.js";
import { ListTable } from "./list-table.js";
import { Poller } from "./poller.js";
import { drawStores } from "./stores-panel.js";

const PAUSE_MS = 1000;
/** Older figures are shown with their age. */
const CURRENT_MS = 5000;

export class StreamsView {
  #isShown = false;
  #search = typed("streams-search", HTMLInputElement);
  #table = new ListTable("streams", (stream) => choose({ stream }));
  #poller = new Poller(
    async () => {
      const query = { search: this.#search.value.trim(), stream: chosen("stream") };
      return { query, overview: await withToken(() => getJson("v1/streams/overview", query)) };
    },
    ({ query, overview }) => this.#isShown && query.stream === chosen("stream") && this.#draw(overview, query),
    (error) => this.#isShown && linkIsDown(error),
    () => PAUSE_MS,
  );

  constructor() {
    this.#search.addEventListener("input", () => this.#poller.refresh());
  }

  /** It is called again whenever the address changes. */
  show() {
    this.#isShown = true;
    this.#poller.start();
  }

  stop() {
    this.#isShown = false;
    this.#poller.stop();
  }

  /**
   * @param {Overview} overview
   * @param {{search: string, stream: string}} query
   */
  #draw(overview, { search, stream }) {
    const { age_ms, stores, streams } = overview;
    linkIsUp();
    byId("stores-waiting").hidden = age_ms !== null;
    byId("no-store").hidden = age_ms === null || stores.length > 0;
    byId("streams-panel").hidden = byId("consumers-panel").hidden = stores.length === 0;
    drawStores(stores);
    this.#table.draw(
      streams.map((summary) => streamRow(summary, stores.length > 1)),
      stream,
    );
    describeList(overview, search);
    drawConsumers(stream, overview.chosen);
    if (stream === "" && streams.length > 0) preselect({ stream: streams[0].name });
  }
}

/**
 * @param {Overview} overview
 * @param {string} search
 */
function describeList({ age_ms, stores, unlisted, streams, stream_count }, search) {
  const all = plural(stream_count, "stream");
  const listed = stream_count > streams.length ? `The ${streams.length} furthest behind of ${all}` : all;
  const age = age_ms !== null && age_ms > CURRENT_MS ? `, ${duration(age_ms)} ago` : "";
  const isKnown = unlisted.length < stores.length;
  setText(byId("streams-status"), isKnown ? listed + age : "");

  const reasons = stores
    .filter(({ name }) => unlisted.includes(name))
    .map(({ name, has_leader }) =>
      has_leader
        ? `Waiting for the streams of the store ${visible(name, 128)}.`
        : `The store ${visible(name, 128)} cannot list its streams while it has no leader.`,
    );
  setText(byId("streams-unlisted"), reasons.join(" "));
  byId("streams-unlisted").hidden = reasons.length === 0;

  const none = search
    ? `No stream has “${visible(search, 80)}” in its name or its patterns.`
    : "There is no stream to show. Create one with “rootcast stream create NAME PATTERN”.";
  setText(byId("streams-empty"), streams.length === 0 && isKnown ? none : "");
}

/**
 * @param {StreamSummary} stream
 * @param {boolean} namesStore
 * @returns {Row}
 */
function streamRow(stream, namesStore) {
  /** @type {Cell[]} */
  const cells = [
    { text: count(stream.messages) },
    { text: bytes(stream.bytes) },
    { text: count(stream.consumers) },
    { text: count(stream.pending) },
    { text: count(stream.parked), tone: stream.parked > 0 ? "bad" : undefined },
  ];
  const note = namesStore ? `in ${visible(stream.store, 40)}` : "";
  return { key: stream.name, label: visible(stream.name, 128), note, cells };
}
