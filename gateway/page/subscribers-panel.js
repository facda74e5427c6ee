// The list of the chosen topic's subscribers, those in trouble first.

/** @import { Subscriber } from "./answers.js" */
/** @import { Row } from "./list-table.js" */

import { byId, setText } from "./dom.js";
import { count, duration, shortId, visible } from "./format.js";
import { ListTable } from "./list-table.js";

const TONES = /** @type {const} */ ({ ok: "good", slow: "warn", stalled: "warn", absent: "bad" });

export class SubscribersPanel {
  #table;
  #chosen = "";

  /** @param {(id: string) => void} select */
  constructor(select) {
    this.#table = new ListTable("subscribers", (key) => {
      this.#chosen = key;
      select(nodeOf(key));
    });
  }

  /**
   * @param {string} topic
   * @param {{subscribers: Subscriber[], subscribers_cut: boolean} | null} answer Null until this topic has one.
   * @param {string | null} selected
   */
  draw(topic, answer, selected) {
    const rows = rowsOf(answer?.subscribers ?? []);
    const ofSelected = rows.map(({ key }) => key).filter((key) => nodeOf(key) === selected);
    this.#table.draw(rows, ofSelected.find((key) => key === this.#chosen) ?? ofSelected[0] ?? "");
    const cut = answer?.subscribers_cut ? ` · cut to the first ${count(rows.length)}` : "";
    setText(byId("subscribers-status"), topic && `of ${visible(topic, 80)}${cut}`);
    const none = topic === "" ? "Choose a topic to see who subscribes to it." : answer ? "None." : "Asking the nodes…";
    setText(byId("subscribers-empty"), rows.length > 0 ? "" : none);
  }
}

/** @param {string} key */
function nodeOf(key) {
  return key.split(" ")[0];
}

/**
 * @param {Subscriber[]} subscribers
 * @returns {Row[]}
 */
function rowsOf(subscribers) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return subscribers.map(({ id, name, client, pattern, queue, responder, behind, state, lag_ms = 0 }) => {
    seen.set(id, (seen.get(id) ?? 0) + 1);
    const role = responder ? " (responder)" : queue === null ? "" : ` (queue ${visible(queue, 60)})`;
    const lag = lag_ms < 1000 ? "" : state === "absent" ? ` for ${duration(lag_ms)}` : ` by ${duration(lag_ms)}`;
    return {
      key: `${id} ${seen.get(id)}`,
      label: visible(name, 128),
      note: visible(client ?? "", 128),
      cells: [
        { text: shortId(id), title: id },
        { text: visible(pattern, 120) + role },
        { text: behind === null ? "–" : count(behind) },
        { text: state + lag, tone: TONES[state] },
      ],
    };
  });
}
