// The panel around a tree: the choice of topic and of tree, and a line on the tree's health.

/** @import { Tree } from "./answers.js" */
/** @import { KnownNode } from "./known-nodes.js" */
/** @import { Shape } from "./tree-shape.js" */

import { byId, html, onSubmit, say, setText, typed } from "./dom.js";
import { plural, visible } from "./format.js";
import { fillLegend } from "./mark.js";
import { TreeDrawing } from "./tree-drawing.js";
import { noShape, shapeOf } from "./tree-shape.js";

export class TreePanel {
  #input = typed("topic", HTMLInputElement);
  #choice = typed("tree-choice", HTMLSelectElement);
  #drawing;
  #topic = "";
  /** The name of the tree that is shown. */
  #name = "";
  #shape = noShape();

  /** @param {{select: (id: string) => void, chooseTopic: (topic: string) => void, redraw: () => void}} actions */
  constructor({ select, chooseTopic, redraw }) {
    this.#drawing = new TreeDrawing(byId("tree"), select);
    onSubmit("topic-form", () => chooseTopic(this.#input.value));
    this.#choice.addEventListener("change", () => {
      this.#show(this.#choice.value);
      redraw();
    });
    // A frame later, since drawing may bring a scroll bar and so another resize.
    new ResizeObserver(() => requestAnimationFrame(redraw)).observe(byId("tree"));
    fillLegend(byId("tree-legend"), {
      publisher: ["publisher"],
      root: ["root"],
      subscriber: ["subscriber"],
      relay: ["relay"],
      orphan: ["orphan"],
      missing: ["missing"],
    });
  }

  /** @param {string} topic */
  setTopic(topic) {
    if (topic !== this.#topic) this.#show("");
    this.#topic = topic;
    this.#input.value = topic;
  }

  /**
   * @param {{trees: Tree[], publishers: string[], refusal: string} | null} answer Null until this topic has one.
   * @param {Map<string, KnownNode>} nodes
   * @param {string | null} selected
   * @param {(id: string) => boolean} flowing
   */
  draw(answer, nodes, selected, flowing) {
    const all = answer?.trees ?? [];
    // Every name has a root, even one that nobody subscribes to.
    const wanted = all.filter((tree) => tree.nodes.some((entry) => !entry.root || entry.subscriptions > 0));
    const trees = wanted.length > 0 ? wanted : all.filter(({ name }) => name === this.#topic);
    const tree =
      trees.find(({ name }) => name === this.#name) ?? trees.find(({ name }) => name === this.#topic) ?? trees[0];
    if (tree) this.#show(tree.name);
    this.#offer(trees.map(({ name }) => name));

    this.#shape = shapeOf(tree?.nodes ?? [], answer?.publishers ?? [], nodes, this.#shape, performance.now());
    this.#drawing.draw(this.#shape, nodes, selected, flowing);
    showHealth(this.#shape);

    let hint = "";
    if (this.#topic === "") hint = "Name a topic to see the tree that carries it.";
    else if (answer === null) hint = "Asking the nodes…";
    else if (answer.refusal) hint = answer.refusal;
    else if (wanted.length === 0)
      hint = `Nobody subscribes to ${visible(this.#topic, 80)}. Tail it below, and its tree appears.`;
    setText(byId("tree-empty"), hint);
    return this.#shape;
  }

  /** @param {string} name */
  #show(name) {
    if (name !== this.#name) this.#shape = noShape();
    this.#name = name;
  }

  /** @param {string[]} names */
  #offer(names) {
    const offered = [...this.#choice.options].map((option) => option.value);
    // Replacing the options would close the list while the visitor is choosing.
    if (JSON.stringify(names) !== JSON.stringify(offered)) {
      this.#choice.replaceChildren(...names.map((name) => html("option", { value: name }, visible(name, 60))));
    }
    if (this.#choice.value !== this.#name) this.#choice.value = this.#name;
    const obvious = names.every((name) => name === this.#topic);
    byId("tree-choice-label").hidden = obvious && document.activeElement !== this.#choice;
  }
}

/** @param {Shape} shape */
function showHealth({ branches, roots, publishers }) {
  const status = byId("tree-status");
  const all = [...branches.values()];
  const orphans = all.filter((branch) => branch.orphan).length;
  const faults = [];
  if (roots.length !== 1) faults.push(roots.length === 0 ? "no root" : plural(roots.length, "root"));
  if (orphans > 0) faults.push(plural(orphans, "orphan"));
  const subscribers = all.filter((branch) => branch.subscriptions > 0).length;

  if (all.length === 0) say(status, "plain", "");
  else if (faults.length > 0) say(status, "warn", `Repairing: ${faults.join(", ")}`);
  else if (subscribers === 0) say(status, "plain", "No subscribers");
  else say(status, "good", `Whole: ${plural(subscribers, "subscriber")}, ${plural(publishers.length, "publisher")}`);
}
