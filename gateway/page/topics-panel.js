// The list of the topics in use, the busiest first, and of the patterns that are subscribed to.

/** @import { PatternUsage, TopicList, TopicUsage } from "./answers.js" */
/** @import { Row } from "./list-table.js" */

import { byId, onSubmit, setText, typed } from "./dom.js";
import { bytes, count, plural, rate, reason, visible } from "./format.js";
import { getJson } from "./gateway.js";
import { ListTable } from "./list-table.js";
import { Poller } from "./poller.js";

const MOST_ROWS = 200;
const LEAST_PAUSE_MS = 1500;

export class TopicsPanel {
  #table;
  #pattern = "";
  #chosen = "";
  /** @type {Row[]} */
  #rows = [];
  // Counting many topics takes the nodes some time, so a slow answer is followed by a long pause.
  #poller = new Poller(
    () => getJson("v1/topics", { pattern: this.#pattern, limit: String(MOST_ROWS) }),
    (list) => this.#listed(list),
    (error) => setText(byId("topics-status"), reason(error)),
    (tookMs) => Math.max(LEAST_PAUSE_MS, 5 * tookMs),
  );

  /** @param {(topic: string) => void} choose */
  constructor(choose) {
    this.#table = new ListTable("topics", choose);
    onSubmit("topics-form", () => {
      this.#pattern = typed("topics-pattern", HTMLInputElement).value;
      this.start();
    });
  }

  start() {
    this.#poller.start();
  }

  stop() {
    this.#poller.stop();
  }

  /** @param {string} topic */
  setChosen(topic) {
    this.#chosen = topic;
    this.#table.draw(this.#rows, topic);
  }

  /** @param {TopicList} list */
  #listed({ topics, patterns, cut }) {
    const names = new Set(topics.map(({ topic }) => topic));
    this.#rows = [...topics.map(topicRow), ...patterns.filter(({ pattern }) => !names.has(pattern)).map(patternRow)];
    this.#table.draw(this.#rows, this.#chosen);
    const listed = plural(topics.length, "topic");
    setText(byId("topics-status"), cut ? `Cut to the busiest ${listed}` : `${listed}, busiest first`);
    const none = this.#pattern ? `No topic in use matches ${visible(this.#pattern, 80)}.` : "No topic is in use.";
    setText(byId("topics-empty"), this.#rows.length > 0 ? "" : none);
  }
}

/**
 * @param {TopicUsage} usage
 * @returns {Row}
 */
function topicRow({ topic, publishers, subscribers, messages_per_s, bytes_per_s, slow, absent }) {
  const troubles = [slow && `${count(slow)}\u00a0slow`, absent && `${count(absent)}\u00a0absent`].filter(Boolean);
  const tone = absent ? "bad" : slow ? "warn" : undefined;
  const cells = [
    { text: rate(messages_per_s) },
    { text: bytes(bytes_per_s) },
    { text: count(publishers) },
    { text: count(subscribers) + (tone ? ` (${troubles.join(", ")})` : ""), tone },
  ];
  return { key: topic, label: visible(topic, 120), note: "", cells: /** @type {Row["cells"]} */ (cells) };
}

/**
 * @param {PatternUsage} usage
 * @returns {Row}
 */
function patternRow({ pattern, subscribers }) {
  const cells = ["–", "–", "–", count(subscribers)].map((text) => ({ text }));
  return { key: pattern, label: visible(pattern, 120), note: "", cells };
}
