// Follows the calls on one version of a space: as a drawing, as rates, and as a list of the newest.

/** @import { Ask } from "./spaces-view.js" */
/** @import { Call } from "./traffic.js" */

import { byId, html, say, setAttributes, setText, svg, typed } from "./dom.js";
import { count, perSecond, plural, shortId, visible } from "./format.js";
import { members, pieces } from "./json-text.js";
import { OPERATIONS, Traffic } from "./traffic.js";
import { SHAPES, TrafficDrawing } from "./traffic-drawing.js";

const LISTED = 40;
/** As many calls as a host remembers. Hold keeps this many. */
const REMEMBERED = 1000;

export class ActivityPane {
  #drawing = new TrafficDrawing(typed("traffic", HTMLCanvasElement));
  /** @type {Traffic | null} */
  #traffic = null;
  #after = "";
  #isHeld = false;
  /** @type {Call[]} Those made during Hold, oldest first. */
  #waiting = [];
  /** The list grows to take what was held. */
  #mostListed = LISTED;
  #rates = OPERATIONS.map((operation) => {
    const figure = html("b");
    const mark = svg("svg", { viewBox: "-8 -8 16 16", "aria-hidden": "true" }, svg("path", { d: SHAPES[operation] }));
    byId("traffic-legend").append(html("li", { "data-operation": operation }, mark, operation, figure));
    return { operation, figure };
  });

  constructor() {
    byId("traffic-hold").addEventListener("click", () => this.#hold(!this.#isHeld));
  }

  reset() {
    [this.#traffic, this.#after, this.#waiting, this.#mostListed] = [null, "", [], LISTED];
    this.#hold(false);
    this.#drawing.show(null);
    byId("calls").replaceChildren();
  }

  /** @param {boolean} isHeld */
  #hold(isHeld) {
    this.#isHeld = isHeld;
    setAttributes(byId("traffic-hold"), { "aria-pressed": String(isHeld) });
    if (isHeld) return this.#drawing.freeze();
    this.#mostListed = LISTED + this.#waiting.length;
    this.#list(this.#waiting.splice(0));
  }

  /** @param {number} tookMs */
  pause(tookMs) {
    return Math.max(250 - tookMs, 50);
  }

  /** @param {Ask} ask */
  async fetch(ask) {
    const answer = members(await (await ask("/activity", { after: this.#after })).text());
    const texts = pieces(answer.activity);
    /** @type {(Call & {number: number})[]} */
    const all = texts.map((text) => ({ ...JSON.parse(text), tuple: members(text).tuple.replace(/^null$/, "") }));
    return (/** @type {string} */ space, /** @type {string} */ version) => {
      const now = performance.now();
      this.#after = String(all.at(-1)?.number ?? this.#after);
      const calls = all.filter((call) => OPERATIONS.includes(call.operation));
      // The first answer is the past, of any age.
      const fresh = this.#traffic ? calls : [];
      this.#traffic ??= new Traffic(now);
      const traffic = this.#traffic;
      traffic.add(fresh, now);
      if (this.#isHeld) {
        this.#waiting = [...this.#waiting, ...calls].slice(-REMEMBERED);
        return;
      }
      this.#drawing.show({ traffic, space, version });
      for (const { operation, figure } of this.#rates) setText(figure, perSecond(traffic.rate(operation)));
      this.#summarize(traffic, fresh.length >= REMEMBERED);
      this.#list(calls);
    };
  }

  /**
   * @param {Traffic} traffic
   * @param {boolean} hasMissed
   */
  #summarize({ slots }, hasMissed) {
    const clients = plural(slots.filter((client) => client?.key).length, "client");
    const who = slots.some(Boolean) ? `${clients}${slots.at(-1) ? " and others" : ""}` : "Waiting for calls";
    say(byId("traffic-status"), hasMissed ? "warn" : "plain", hasMissed ? `${who}; too fast to count every call` : who);
  }

  /** @param {Call[]} calls */
  #list(calls) {
    const list = byId("calls");
    for (const call of calls.slice(-this.#mostListed)) {
      const who = visible(call.user ?? shortId(call.node), 14);
      const more = call.count > 1 ? `${count(call.count)} × ` : "";
      list.prepend(
        html(
          "li",
          {},
          html("span", { class: "badge", "data-operation": call.operation }, call.operation),
          html("span", { class: "who" }, who),
          html("samp", {}, `${more}${visible(call.tuple, 120) || "a large tuple"}`),
        ),
      );
    }
    while (list.children.length > this.#mostListed) list.lastElementChild?.remove();
    byId("calls-empty").hidden = list.children.length > 0;
  }
}
