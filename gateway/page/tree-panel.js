// The panel around a topic's trees: the choice of topic, and a line on their health.

/** @import { Subscriber, TopicSurvey } from "./answers.js" */
/** @import { KnownNodes } from "./known-nodes.js" */
/** @import { Shape } from "./tree-shape.js" */

import { byId, onSubmit, say, setText, typed } from "./dom.js";
import { count, plural, visible } from "./format.js";
import { fillLegend } from "./mark.js";
import { TreeDrawing } from "./tree-drawing.js";
import { noShape, shapeOf } from "./tree-shape.js";

export class TreePanel {
  #input = typed("topic", HTMLInputElement);
  #drawing;
  #topic = "";
  #shape = noShape();

  /** @param {{select: (id: string) => void, chooseTopic: (topic: string) => void, redraw: () => void}} actions */
  constructor({ select, chooseTopic, redraw }) {
    this.#drawing = new TreeDrawing(byId("tree"), select);
    onSubmit("topic-form", () => chooseTopic(this.#input.value));
    // A frame later, since drawing may bring a scroll bar and so another resize.
    new ResizeObserver(() => requestAnimationFrame(redraw)).observe(byId("tree"));
    const kinds = ["publisher", "root", "subscriber", "relay", "slow", "absent", "orphan", "missing"];
    fillLegend(byId("tree-legend"), Object.fromEntries(kinds.map((kind) => [kind, [kind]])));
  }

  /** @param {string} topic */
  setTopic(topic) {
    if (topic !== this.#topic) this.#shape = noShape();
    this.#topic = topic;
    this.#input.value = topic;
  }

  /**
   * @param {TopicSurvey & {cut_off: boolean, refusal: string} | null} answer Null until this topic has one.
   * @param {KnownNodes} known
   * @param {string | null} selected
   * @param {(id: string) => boolean} flowing
   */
  draw(answer, known, selected, flowing) {
    const hasTopic = answer !== null && this.#topic !== "" && !answer.refusal;
    this.#shape = hasTopic ? shapeOf(answer, known.nodes, this.#shape, performance.now()) : noShape();
    this.#drawing.draw({ topic: this.#topic, shape: this.#shape, known, selected, flowing });
    if (!hasTopic) say(byId("tree-status"), "plain", "");
    else if (answer.cut_off) say(byId("tree-status"), "bad", "Unknown: this node is cut off");
    else showHealth(this.#shape, answer);

    let hint = "";
    if (this.#topic === "") hint = "Choose a topic to see the tree that carries it.";
    else if (answer === null) hint = "Asking the nodes…";
    else if (answer.refusal) hint = answer.refusal;
    else if (answer.subscribers.length === 0)
      hint = `Nobody subscribes to ${visible(this.#topic, 80)}. Tail it below, and its tree appears.`;
    setText(byId("tree-empty"), hint);
    return this.#shape;
  }
}

/**
 * @param {Shape} shape
 * @param {TopicSurvey} survey
 */
function showHealth(shape, { subscribers, subscribers_cut }) {
  const status = byId("tree-status");
  const inState = (/** @type {Subscriber["state"]} */ state) => subscribers.filter((it) => it.state === state).length;
  const states = /** @type {const} */ (["slow", "stalled", "absent"]).filter(inState);
  const troubles = states.map((state) => `${count(inState(state))} ${state}`).join(", ");
  const present = `${subscribers_cut ? "over " : ""}${plural(subscribers.length - inState("absent"), "subscriber")}`;
  const totals = `${present}, ${plural(shape.publishers.length, "publisher")}`;
  const faults = faultsOf(shape);

  if (faults.length > 0) say(status, "warn", `Repairing: ${faults.join(", ")}`);
  else if (subscribers.length === 0) say(status, "plain", "No subscribers");
  else if (troubles) say(status, inState("absent") > 0 ? "bad" : "warn", `${totals} · ${troubles}`);
  else say(status, "good", `Whole: ${totals}`);
}

/** @param {Shape} shape */
function faultsOf({ branches, roots }) {
  const all = [...branches.values()];
  const inUse = new Set(all.filter(({ role }) => role !== "absent").map(({ tree }) => tree));
  const rootCounts = [...inUse].map((name) => roots.filter(({ tree }) => tree === name).length);
  const faults = rootCounts.filter((it) => it !== 1).map((it) => (it === 0 ? "no root" : plural(it, "root")));
  const orphans = all.filter((branch) => branch.orphan).length;
  return [...new Set(faults), ...(orphans > 0 ? [plural(orphans, "orphan")] : [])];
}
