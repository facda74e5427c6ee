// The box that tails a pattern.
//
// Every event is counted, but only the newest are kept, and rows are made a few times a second.
// So the cost of drawing does not grow with the rate of messages.

/** @import { Message, StreamEvent, SubscriptionEvent } from "./answers.js" */
/** @import { KnownNodes } from "./known-nodes.js" */

import { byId, html, onSubmit, say, setText, typed } from "./dom.js";
import { bytes, clock, count, plural, reason, visible } from "./format.js";
import { members } from "./json-text.js";
import { subscribe } from "./stream.js";
import { onTokenChange } from "./token.js";

const MOST_ROWS = 100;
const DRAW_EVERY_MS = 200;
const SHOWN_CHARACTERS = 400;
const SHOWN_BYTES = 24;
const SHOWN_HEADER_CHARACTERS = 4096;

/** @typedef {{at: number, notice: string} | {at: number, topic: string, publisher: string, name: string, payload: string, note: string}} Row */

export class TailBox {
  #pattern = typed("tail-pattern", HTMLInputElement);
  #list = byId("tail");
  #running = new AbortController();
  /** @type {Row[]} Not drawn yet, oldest first. */
  #waiting = [];
  #counts = { messages: 0, gaps: 0, notEvaluable: 0 };
  #wasOpen = false;
  #held = false;
  #timer = 0;
  #known;

  /** @param {KnownNodes} known */
  constructor(known) {
    this.#known = known;
    onSubmit("tail-form", () => this.#start());
    byId("tail-hold").addEventListener("click", () => this.#hold(!this.#held));
    byId("tail-stop").addEventListener("click", () => this.#stop("Stopped"));
    // A tail that is not open yet is what asked for the token.
    onTokenChange(() => this.#wasOpen && this.#stop("Stopped, because the token was replaced"));
    this.#running.abort();
  }

  /**
   * A default gives way to whatever the visitor has typed.
   * @param {string} pattern
   */
  suggest(pattern) {
    this.#pattern.defaultValue = pattern;
  }

  /** @param {string} status */
  #stop(status) {
    if (this.#running.signal.aborted) return;
    this.#running.abort();
    say(byId("tail-status"), "plain", status);
  }

  async #start() {
    this.#running.abort();
    const running = new AbortController();
    this.#running = running;
    this.#waiting = [];
    this.#counts = { messages: 0, gaps: 0, notEvaluable: 0 };
    this.#wasOpen = false;
    this.#list.replaceChildren();
    this.#hold(false);

    const status = byId("tail-status");
    const query = { topic: this.#pattern.value, filter: typed("tail-filter", HTMLInputElement).value.trim() };
    const opened = () => {
      this.#wasOpen = true;
      say(status, "good", `Tailing ${visible(query.topic, 40)}`);
    };
    say(status, "plain", "Subscribing…");
    try {
      await subscribe(query, running.signal, {
        opened,
        broke: () => say(status, "warn", "Reconnecting…"),
        received: (event, json) => {
          if (event.type === "detached") say(status, "warn", "Detached");
          if (event.type === "attached") opened();
          this.#receive(event, json);
        },
      });
    } catch (error) {
      if (!running.signal.aborted) say(status, "bad", reason(error));
      running.abort();
    }
  }

  /** @param {boolean} held */
  #hold(held) {
    this.#held = held;
    byId("tail-hold").setAttribute("aria-pressed", `${held}`);
    this.#draw();
  }

  /**
   * @param {StreamEvent} event
   * @param {string} json
   */
  #receive(event, json) {
    if (event.type === "message") this.#counts.messages += 1;
    if (event.type === "gap") this.#counts.gaps += 1;
    if (event.type === "not_evaluable") this.#counts.notEvaluable += event.count;
    else this.#waiting.push(rowOf(event, json, this.#known));
    if (this.#waiting.length > 2 * MOST_ROWS) this.#waiting.splice(0, MOST_ROWS);
    this.#timer ||= window.setTimeout(() => this.#draw(), DRAW_EVERY_MS);
  }

  #draw() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    const { messages, gaps, notEvaluable } = this.#counts;
    // A gap's row soon scrolls away under load. Its count stays.
    const tally = [plural(messages, "message"), plural(gaps, "gap")];
    if (notEvaluable > 0) tally.push(`${count(notEvaluable)} not evaluable`);
    if (messages + gaps > MOST_ROWS) tally.push(`newest ${MOST_ROWS} shown`);
    setText(byId("tail-counts"), tally.join(" · "));
    if (this.#held) return;
    this.#list.prepend(...this.#waiting.slice(-MOST_ROWS).reverse().map(elementOf));
    this.#waiting = [];
    while (this.#list.children.length > MOST_ROWS) this.#list.lastElementChild?.remove();
    byId("tail-empty").hidden = this.#list.children.length > 0;
  }
}

/**
 * @param {SubscriptionEvent} event
 * @param {string} json
 * @param {KnownNodes} known
 * @returns {Row}
 */
function rowOf(event, json, known) {
  const at = Date.now();
  switch (event.type) {
    case "message":
      return {
        at,
        topic: event.topic,
        publisher: event.publisher,
        name: known.nameOf(event.publisher),
        ...excerpt(event, json),
      };
    case "gap": {
      const missed = event.missed === null ? "an unknown number of messages" : plural(event.missed, "message");
      return { at, notice: `Gap: missed ${missed}${event.publisher ? ` from ${known.nameOf(event.publisher)}` : ""}` };
    }
    case "detached":
      return { at, notice: "Detached: out of touch with the tree" };
    case "attached":
      return { at, notice: "Attached: back in the tree" };
    default:
      return { at, notice: "An event that this page does not know" };
  }
}

/**
 * @param {Message} message
 * @param {string} json The headers are taken from it, since parsing rounds a 64-bit integer.
 */
function excerpt({ text, base64, subject, target }, json) {
  const { headers = "{}" } = members(json);
  const notes = [];
  if (subject !== undefined) notes.push(`subject ${visible(subject, 1024)}`);
  if (target !== undefined) notes.push(`target ${visible(target, 1024)}`);
  if (headers !== "{}") notes.push(structuredClone(visible(headers, SHOWN_HEADER_CHARACTERS)));
  let payload = text ?? "";
  if (base64) {
    const head = [...atob(base64.slice(0, (SHOWN_BYTES / 3) * 4))];
    const size = Math.floor((base64.length * 3) / 4) - (base64.slice(-2).split("=").length - 1);
    payload = head.map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
    if (size > head.length) payload += " …";
    notes.unshift(`binary, ${bytes(size)}`);
  } else if (payload.length > SHOWN_CHARACTERS) {
    notes.unshift(`${count(payload.length)} characters`);
    // A slice alone would keep all of a large payload in memory.
    payload = structuredClone(payload.slice(0, SHOWN_CHARACTERS + 1));
  } else if (payload === "") {
    notes.unshift("empty");
  }
  return { payload, note: notes.join(" · ") };
}

/** @param {Row} row */
function elementOf(row) {
  const time = html("time", {}, clock(row.at));
  if ("notice" in row) return html("li", { class: "notice" }, time, html("span", {}, row.notice));
  const topic = html("bdi", { class: "topic", title: visible(row.topic, 1024) }, visible(row.topic, 120));
  const payload = html("bdi", { class: "payload" }, visible(row.payload, SHOWN_CHARACTERS));
  const content = html("span", { class: "content" }, payload, " ", html("bdi", { class: "quiet" }, row.note));
  return html(
    "li",
    {},
    time,
    html("bdi", { class: "publisher quiet", title: `Published by ${row.name}, ${row.publisher}` }, row.name),
    topic,
    content,
  );
}
