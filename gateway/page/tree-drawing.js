// Draws a tree, and moves its marks and edges to their new places when it changes.

/** @import { KnownNode } from "./known-nodes.js" */
/** @import { Place } from "./tree-layout.js" */
/** @import { Branch, Shape } from "./tree-shape.js" */

import { setAttributes, svg } from "./dom.js";
import { shortId } from "./format.js";
import { Mark } from "./mark.js";
import { Picker } from "./picker.js";
import { layOut } from "./tree-layout.js";
import { depthOf, noShape } from "./tree-shape.js";

const MOVE_MS = 650;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

/**
 * All that moves: a mark, the bend of its edge, and that edge's other end. The end has coordinates
 * of its own so that an orphan's edge swings over to its new parent.
 * @typedef {{x: number, y: number, stem: number, drop: number, endX: number, endY: number}} Pose
 */
/** @typedef {{mark: Mark, edge: SVGPathElement, pulse: SVGPathElement, pose: Pose, from: Pose, to: Pose}} Figure */

const AXES = /** @type {const} */ (["x", "y", "stem", "drop", "endX", "endY"]);

export class TreeDrawing {
  #box;
  #edges = svg("g", { "aria-hidden": "true" });
  #marks = svg("g");
  #canvas = svg("svg", { role: "none" }, this.#edges, this.#marks);
  /** @type {Map<string, Figure>} By the id of the mark's element. */
  #figures = new Map();
  #shape = noShape();
  #picker;
  #movingSince = 0;
  #frame = 0;

  /**
   * @param {HTMLElement} box
   * @param {(id: string) => void} select
   */
  constructor(box, select) {
    this.#box = box;
    box.append(this.#canvas);
    this.#picker = new Picker(box, select, (from, key) => steer(this.#shape.branches.get(from), key));
  }

  /**
   * @param {Shape} shape
   * @param {Map<string, KnownNode>} nodes
   * @param {string | null} selected
   * @param {(id: string) => boolean} flowing Whether messages are known to reach this node.
   */
  draw(shape, nodes, selected, flowing) {
    this.#shape = shape;
    const { places, publishers, width, height } = layOut(shape, this.#box.clientWidth, this.#box.clientHeight);
    const fitted = this.#box.scrollWidth <= this.#box.clientWidth;
    setAttributes(this.#canvas, { width, height });
    // A tree that outgrows its box opens on its root.
    if (fitted) this.#box.scrollLeft = (places.get(shape.roots[0])?.x ?? 0) - this.#box.clientWidth / 2;
    const stale = new Map(this.#figures);
    let moved = false;

    /**
     * @param {string} key
     * @param {Place} place
     * @param {Place | undefined} end
     */
    const figureAt = (key, place, end = place) => {
      const to = { ...place, endX: end.x, endY: end.y };
      const figure = this.#figures.get(key) ?? this.#add(key, to);
      moved ||= AXES.some((axis) => figure.to[axis] !== to[axis]);
      figure.to = to;
      stale.delete(key);
      return figure;
    };

    for (const [id, place] of publishers) {
      const root = places.get(shape.roots[0]);
      const { mark, edge } = figureAt(`publisher-${id}`, place, root);
      applyStyle(mark, id, place, ["publisher"]);
      mark.offer(`publisher-${id}`, id, `${shortId(id)}, publisher`, id === selected);
      setAttributes(edge, { class: "edge feed" });
    }
    const path = new Set(ancestry(shape.branches.get(selected ?? "")));
    for (const [id, place] of places) {
      const branch = /** @type {Branch} */ (shape.branches.get(id));
      const { role, orphan, parent } = branch;
      const { mark, edge, pulse } = figureAt(`tree-${id}`, place, places.get(parent?.id ?? ""));
      applyStyle(mark, id, place, [role, orphan ? "orphan" : "", nodes.get(id)?.guest ? "guest" : ""]);
      mark.offer(`tree-${id}`, id, `${shortId(id)}, ${describe(branch)}`, id === selected);
      const broken = orphan || role === "missing";
      setAttributes(edge, { class: broken ? "edge broken" : path.has(id) ? "edge chosen" : "edge" });
      pulse.classList.toggle("flowing", parent !== null && !broken && flowing(id));
    }
    for (const [key, { mark, edge, pulse }] of stale) {
      mark.element.remove();
      edge.remove();
      pulse.remove();
      this.#figures.delete(key);
    }
    if (moved) this.#startMoving();

    const byLevel = [...shape.tops];
    for (const branch of byLevel) byLevel.push(...branch.children);
    this.#picker.update([...new Set([...byLevel.map(({ id }) => id), ...publishers.keys()])], selected);
  }

  /**
   * @param {string} key
   * @param {Pose} pose
   */
  #add(key, pose) {
    const pulse = svg("path", { class: "pulse", pathLength: 100 });
    const figure = { mark: new Mark(), edge: svg("path"), pulse, pose: { ...pose }, from: pose, to: pose };
    this.#figures.set(key, figure);
    this.#marks.append(figure.mark.element);
    this.#edges.append(figure.edge, pulse);
    paint(figure);
    return figure;
  }

  #startMoving() {
    for (const figure of this.#figures.values()) figure.from = { ...figure.pose };
    this.#movingSince = performance.now();
    cancelAnimationFrame(this.#frame);
    this.#move();
  }

  #move() {
    const time = reducedMotion.matches ? 1 : Math.min((performance.now() - this.#movingSince) / MOVE_MS, 1);
    const share = time * time * (3 - 2 * time);
    for (const figure of this.#figures.values()) {
      for (const axis of AXES) figure.pose[axis] = figure.from[axis] + (figure.to[axis] - figure.from[axis]) * share;
      paint(figure);
    }
    if (time < 1) this.#frame = requestAnimationFrame(() => this.#move());
  }
}

/** @param {Figure} figure */
function paint({ mark, edge, pulse, pose: { x, y, stem, drop, endX, endY } }) {
  mark.moveTo(x, y);
  const [stemX, stemY] = [x - stem, y - drop];
  const middle = (endY + stemY) / 2;
  const curve = `M${endX} ${endY}C${endX} ${middle} ${stemX} ${middle} ${stemX} ${stemY}`;
  for (const path of [edge, pulse]) setAttributes(path, { d: `${curve}V${y - stem}Q${stemX} ${y} ${x} ${y}` });
}

/**
 * @param {Mark} mark
 * @param {string} id
 * @param {Place} place
 * @param {string[]} kinds
 */
function applyStyle(mark, id, { radius, label }, kinds) {
  mark.applyStyle({ kinds, radius });
  const text = label === "none" ? "" : shortId(id);
  if (label === "below") mark.label(text, 0, radius + 14, "middle");
  else mark.label(text, radius + (kinds.includes("root") ? 11 : 6), 0, "start");
}

/** @param {Branch} branch */
export function describe(branch) {
  const { role, orphan, parent } = branch;
  if (role === "root") return "root of the tree";
  if (role === "missing") return "missing from the tree";
  if (orphan || !parent) return `orphaned ${role}`;
  return `${role} under ${shortId(parent.id)}, at depth ${depthOf(branch)}`;
}

/**
 * @param {Branch | null | undefined} branch
 * @returns {string[]}
 */
function ancestry(branch) {
  return branch ? [branch.id, ...ancestry(branch.parent)] : [];
}

/**
 * @param {Branch | undefined} branch
 * @param {string} key
 */
function steer(branch, key) {
  if (key === "ArrowUp") return (branch?.parent ?? branch)?.id;
  return key === "ArrowDown" ? branch?.children[0]?.id : undefined;
}
