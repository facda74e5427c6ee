// The demo's counts and its crash controls. On an ordinary node the controls are never made.

/** @import { Demo } from "./answers.js" */
/** @import { KnownNodes } from "./known-nodes.js" */

import { choose } from "./address.js";
import { byId, html, say, setAttributes, setFacts, setText } from "./dom.js";
import { count, reason } from "./format.js";
import { request, withToken } from "./gateway.js";

export class DemoPanel {
  /** @type {Demo | null} */
  #demo = null;
  /** @type {{root: HTMLElement, selected: HTMLElement, back: HTMLElement} | null} */
  #buttons = null;
  /** @type {{root: string | null, selected: string | null}} */
  #targets = { root: null, selected: null };
  #shownTopic = "";
  #known;
  #crashed;

  /**
   * @param {KnownNodes} known
   * @param {(id: string) => void} crashed
   */
  constructor(known, crashed) {
    this.#known = known;
    this.#crashed = crashed;
  }

  get topic() {
    return this.#demo?.topic ?? null;
  }

  /** @param {Demo | null} demo */
  update(demo) {
    this.#demo = demo;
    byId("demo").hidden = demo === null;
    if (demo === null) {
      byId("demo-controls").replaceChildren();
      this.#buttons = null;
      return;
    }
    this.#buttons ??= this.#makeButtons();
    const verdict = (/** @type {number} */ faults) => (faults === 0 ? "good" : "bad");
    setFacts(byId("demo-counts"), [
      ["Crashes", count(demo.crashes)],
      ["Published", count(demo.published)],
      ["Delivered", count(demo.delivered)],
      ["On their way", count(demo.behind)],
      ["Lost", count(demo.lost), verdict(demo.lost)],
      ["Duplicated", count(demo.duplicates), verdict(demo.duplicates)],
      ["Out of order", count(demo.out_of_order), verdict(demo.out_of_order)],
    ]);
    this.#label();
  }

  /**
   * @param {string} shownTopic
   * @param {string | undefined} root
   * @param {string | null} selected
   */
  setTargets(shownTopic, root, selected) {
    this.#shownTopic = shownTopic;
    this.#targets = { root: root ?? null, selected };
    this.#label();
  }

  #makeButtons() {
    const root = html("button", { id: "crash-root", type: "button", class: "danger" }, "Crash the root");
    const selected = html("button", { id: "crash-selected", type: "button" });
    root.addEventListener("click", () => this.#crash(this.#targets.root, "No root is on show just now."));
    selected.addEventListener("click", () =>
      this.#crash(this.#targets.selected, "Pick a node in the ring or the tree."),
    );
    const back = html("button", { id: "demo-back", type: "button", class: "primary" }, "Show the demo’s tree");
    back.addEventListener("click", () => choose({ topic: this.topic ?? "" }));
    byId("demo-controls").replaceChildren(root, back, selected);
    return { root, selected, back };
  }

  #label() {
    if (!this.#buttons) return;
    const { selected } = this.#targets;
    this.#buttons.back.hidden = this.#shownTopic === this.topic;
    this.#buttons.root.hidden = this.#shownTopic !== this.topic;
    setText(this.#buttons.selected, selected ? `Crash ${this.#known.nameOf(selected)}` : "Crash a picked node");
    for (const name of /** @type {const} */ (["root", "selected"])) {
      // A button that is really disabled would drop the focus just after it was pressed.
      setAttributes(this.#buttons[name], { "aria-disabled": `${!this.#canCrash(this.#targets[name])}` });
    }
  }

  /** @param {string | null} id */
  #canCrash(id) {
    return this.#demo?.crashable.includes(id ?? "") ?? false;
  }

  /**
   * @param {string | null} id
   * @param {string} ifNone
   */
  async #crash(id, ifNone) {
    const note = byId("demo-note");
    if (id === null) return say(note, "plain", ifNone);
    if (!this.#canCrash(id))
      return say(note, "plain", `${this.#known.nameOf(id)} is down already, or the demo needs it.`);
    try {
      await withToken(() => request("v1/demo/crash", { node: id }, { method: "POST" }));
      say(note, "plain", `${this.#known.nameOf(id)} has crashed.`);
      this.#crashed(id);
    } catch (error) {
      say(note, "bad", reason(error));
    }
  }
}
