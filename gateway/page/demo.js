// The demo's counts and its crash controls. On an ordinary node the controls are never made.

/** @import { Demo } from "./answers.js" */

import { byId, html, say, setAttributes, setFacts, setText } from "./dom.js";
import { count, reason, shortId } from "./format.js";
import { request, withToken } from "./gateway.js";

export class DemoPanel {
  /** @type {Demo | null} */
  #demo = null;
  /** @type {{root: HTMLElement, selected: HTMLElement} | null} */
  #buttons = null;
  /** @type {{root: string | null, selected: string | null}} */
  #targets = { root: null, selected: null };
  #crashed;

  /** @param {(id: string) => void} crashed */
  constructor(crashed) {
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
   * @param {string[]} roots
   * @param {string | null} selected
   */
  setTargets(roots, selected) {
    this.#targets = { root: roots[0] ?? null, selected };
    this.#label();
  }

  #makeButtons() {
    const root = html("button", { id: "crash-root", type: "button", class: "danger" }, "Crash the root");
    const selected = html("button", { id: "crash-selected", type: "button" });
    root.addEventListener("click", () => this.#crash(this.#targets.root, "No root is on show just now."));
    selected.addEventListener("click", () =>
      this.#crash(this.#targets.selected, "Pick a node in the ring or the tree."),
    );
    byId("demo-controls").replaceChildren(root, selected);
    return { root, selected };
  }

  #label() {
    if (!this.#buttons) return;
    const { selected } = this.#targets;
    setText(this.#buttons.selected, selected ? `Crash ${shortId(selected)}` : "Crash a picked node");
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
    if (!this.#canCrash(id)) return say(note, "plain", `${shortId(id)} is down already, or the demo needs it.`);
    try {
      await withToken(() => request("v1/demo/crash", { node: id }, { method: "POST" }));
      say(note, "plain", `${shortId(id)} has crashed.`);
      this.#crashed(id);
    } catch (error) {
      say(note, "bad", reason(error));
    }
  }
}
