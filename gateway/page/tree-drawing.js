// Draws a tree, and moves its marks and edges to their new places when it changes.

/** @import { KnownNodes } from "./known-nodes.js" */
/** @import { Place } from "./tree-layout.js" */
/** @import { Branch, Shape } from "./tree-shape.js" */

import { setAttributes, svg } from "./dom.js";
import { count, shortId, visible } from "./format.js";
import { Mark } from "./mark.js";
import { Picker } from "./picker.js";
import { layOut } from "./tree-layout.js";
import { branchOf, depthOf, noShape, stateOf } from "./tree-shape.js";

const MOVE_MS = 650;
const CHARACTER_WIDTH = 6.7;
/** With room for fewer characters, a name that does not fit gives way to the start of the id. */
const LEAST_CHARACTERS = 9;
/** A subscriber in trouble is named with this many, however crowded its tree is. */
const TROUBLED_CHARACTERS = 16;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

/**
 * All that moves: a mark, the bend of its edge, and that edge's other end. The end has coordinates
 * of its own so that an orphan's edge swings over to its new parent.
 * @typedef {{x: number, y: number, stem: number, drop: number, endX: number, endY: number}} Pose
 */
/** @typedef {{mark: Mark, edge: SVGPathElement, pulse: SVGPathElement, pose: Pose, from: Pose, to: Pose}} Figure */

/**
 * @typedef {object} Scene
 * @property {string} topic
 * @property {Shape} shape
 * @property {KnownNodes} known
 * @property {string | null} selected
 * @property {(id: string) => boolean} flowing Whether messages are known to reach this node.
 */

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
    this.#picker = new Picker(box, select, (from, key) => steer(branchOf(this.#shape, from), key));
  }

  /** @param {Scene} scene */
  draw({ topic, shape, known, selected, flowing }) {
    this.#shape = shape;
    const { places, publishers, width, height } = layOut(shape, this.#box.clientWidth, this.#box.clientHeight);
    const didFit = this.#box.scrollWidth <= this.#box.clientWidth;
    setAttributes(this.#canvas, { width, height });
    // A tree that outgrows its box opens on its root.
    if (didFit) this.#box.scrollLeft = (places.get(shape.roots[0]?.key)?.x ?? 0) - this.#box.clientWidth / 2;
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
      // A publisher has an edge to each root, and one mark.
      const ends = shape.roots.length > 0 ? shape.roots.map(({ key }) => places.get(key)) : [place];
      ends.forEach((end, index) => {
        const { mark, edge } = figureAt(`publisher-${id}-${index}`, place, end);
        setAttributes(edge, { class: "edge feed" });
        if (index > 0) mark.element.remove();
        applyStyle(mark, place, ["publisher"], fitted(known.nameOf(id), id, place.room));
        mark.offer(`publisher-${id}`, id, `${known.nameOf(id)}, publisher`, id === selected);
      });
    }
    const path = new Set([...shape.branches.values()].filter(({ id }) => id === selected).flatMap(ancestry));
    for (const [key, place] of places) {
      const branch = /** @type {Branch} */ (shape.branches.get(key));
      const { id, tree, role, orphan, parent } = branch;
      const { mark, edge, pulse } = figureAt(`tree-${key}`, place, places.get(parent?.key ?? ""));
      const [name, state] = [known.nameOf(id), stateOf(branch)];
      const kinds = [
        role,
        state === role ? "" : state,
        orphan ? "orphan" : "",
        known.nodes.get(id)?.guest ? "guest" : "",
      ];
      const behind = state !== "ok" && branch.subscriber?.behind ? `${count(branch.subscriber.behind)} behind` : "";
      const caption = role === "root" && tree !== topic ? visible(tree, 24) : behind;
      const shown = state === "ok" ? place : withLabel(place);
      applyStyle(mark, shown, kinds, fitted(name, id, shown.room), caption);
      mark.offer(`tree-${key}`, id, `${name}, ${describe(branch, known)}`, id === selected);
      const broken = orphan || role === "missing" || role === "absent";
      setAttributes(edge, { class: broken ? "edge broken" : path.has(key) ? "edge chosen" : "edge" });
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
 * @param {Place} place
 * @returns {Place}
 */
function withLabel(place) {
  const room = Math.max(place.room, TROUBLED_CHARACTERS * CHARACTER_WIDTH + 1);
  return { ...place, room, label: place.label === "none" ? "beside" : place.label };
}

/**
 * Names often differ only in their ends, so a long one loses its middle.
 * @param {string} name
 * @param {string} id
 * @param {number} room
 */
function fitted(name, id, room) {
  const [characters, most] = [[...name], Math.floor(room / CHARACTER_WIDTH)];
  if (characters.length <= most) return name;
  if (most < LEAST_CHARACTERS) return shortId(id);
  const head = Math.floor((most - 1) / 2);
  return [...characters.slice(0, head), "…", ...characters.slice(head + 1 - most)].join("");
}

/**
 * @param {Mark} mark
 * @param {Place} place
 * @param {string[]} kinds
 * @param {string} name
 */
function applyStyle(mark, { radius, label, stem }, kinds, name, caption = "") {
  mark.applyStyle({ kinds, radius });
  const text = label === "none" ? "" : name;
  if (label === "below") mark.label(text, 0, radius + 14, "middle", caption);
  // A stack has no room for a second line.
  else if (stem > 0 && caption) mark.label(`${text}, ${caption}`, radius + 6, 0, "start");
  else mark.label(text, radius + (kinds.includes("root") ? 11 : 6), 0, "start", caption);
}

/**
 * @param {Branch} branch
 * @param {KnownNodes} known
 */
export function describe(branch, known) {
  const { role, orphan, parent, subscriber } = branch;
  const state = stateOf(branch);
  const behind = subscriber?.behind ? ` and ${count(subscriber.behind)} behind` : "";
  const trouble = state === "ok" ? "" : `, ${state}${behind}`;
  if (role === "root") return `root of the tree${trouble}`;
  if (role === "absent") return "absent subscriber";
  if (role === "missing") return "missing from the tree";
  if (orphan || !parent) return `orphaned ${role}${trouble}`;
  return `${role} under ${known.nameOf(parent.id)}, at depth ${depthOf(branch)}${trouble}`;
}

/**
 * @param {Branch | null | undefined} branch
 * @returns {string[]}
 */
function ancestry(branch) {
  return branch ? [branch.key, ...ancestry(branch.parent)] : [];
}

/**
 * @param {Branch | undefined} branch
 * @param {string} key
 */
function steer(branch, key) {
  if (key === "ArrowUp") return (branch?.parent ?? branch)?.id;
  return key === "ArrowDown" ? branch?.children[0]?.id : undefined;
}
