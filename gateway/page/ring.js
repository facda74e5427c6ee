// Draws the ring: each node at the angle of its id, clockwise from the top, and the chosen tree's
// edges as chords. Guests are on a circle of their own inside it.

/** @import { KnownNode, KnownNodes } from "./known-nodes.js" */
/** @import { Shape } from "./tree-shape.js" */

import { byId, setAttributes, svg } from "./dom.js";
import { shortId } from "./format.js";
import { STATE_NAMES } from "./known-nodes.js";
import { fillLegend, Mark } from "./mark.js";
import { Picker } from "./picker.js";

const MEMBER_ORBIT = 140;
const GUEST_ORBIT = 84;
const MOST_LABELS = 32;
/** Of a larger tree only the trunk is drawn, and the edges of the selected node. */
const MOST_CHORDS = 48;
/** Nodes with close ids step aside into these lanes, so that every angle stays true. */
const LANES = [0, -1, 1, -2, 2, -3, 3, -4];

/** @typedef {{x: number, y: number}} Point */

export class Ring {
  #guestOrbit = svg("circle", { class: "orbit guests", r: GUEST_ORBIT });
  #chords = svg("path", { class: "chords" });
  #ownChords = svg("path", { class: "chords own" });
  #layer = svg("g");
  /** @type {Map<string, Mark>} */
  #marks = new Map();
  #picker;

  /** @param {(id: string) => void} select */
  constructor(select) {
    const dial = svg("g", { "aria-hidden": "true" }, svg("circle", { class: "orbit", r: MEMBER_ORBIT }));
    for (let digit = 0; digit < 16; digit++) {
      const { x, y } = polar((digit / 8) * Math.PI, MEMBER_ORBIT - 28);
      dial.append(svg("text", { class: "digit", x, y }, digit.toString(16)));
    }
    dial.append(this.#guestOrbit, this.#chords, this.#ownChords);
    byId("ring").append(svg("svg", { viewBox: "-195 -176 390 352", role: "none" }, dial, this.#layer));
    this.#picker = new Picker(byId("ring"), select);
    fillLegend(byId("ring-legend"), {
      member: [],
      guest: ["guest"],
      [STATE_NAMES.silent]: ["silent"],
      [STATE_NAMES.doomed]: ["doomed"],
      [STATE_NAMES.gone]: ["gone"],
    });
  }

  /**
   * @param {KnownNodes} known
   * @param {Shape} shape
   * @param {string | null} selected
   */
  draw(known, shape, selected) {
    const { nodes } = known;
    const roots = shape.roots.map(({ id }) => id);
    for (const [id, mark] of this.#marks) {
      if (nodes.has(id)) continue;
      mark.element.remove();
      this.#marks.delete(id);
    }
    const radius = nodes.size <= MOST_LABELS ? 7 : nodes.size <= 90 ? 4.5 : 3;
    const points = place([...nodes.values()], radius);
    const labels = placeLabels(nodes, points, [selected ?? "", ...roots]);
    for (const [id, point] of points) {
      const node = /** @type {KnownNode} */ (nodes.get(id));
      const mark = this.#markOf(id);
      const root = roots.includes(id) ? "root" : "";
      const kind = node.guest ? "guest" : "member";
      const label = labels.get(id);
      mark.applyStyle({ kinds: [kind, node.state, root], radius });
      mark.moveTo(point.x, point.y);
      mark.label(label ? shortId(id) : "", (label?.x ?? 0) - point.x, (label?.y ?? 0) - point.y, "middle");
      const description = [known.nameOf(id), shortId(id), kind, STATE_NAMES[node.state], root]
        .filter(Boolean)
        .join(", ");
      mark.offer(`ring-${id}`, id, description, id === selected);
    }
    this.#guestOrbit.classList.toggle("unused", ![...nodes.values()].some((node) => node.guest));
    this.#drawChords(shape, points, selected);
    this.#picker.update([...nodes.keys()], selected);
  }

  /** @param {string} id */
  #markOf(id) {
    const mark = this.#marks.get(id) ?? new Mark();
    if (!this.#marks.has(id)) this.#layer.append(mark.element);
    this.#marks.set(id, mark);
    return mark;
  }

  /**
   * @param {Shape} shape
   * @param {Map<string, Point>} points
   * @param {string | null} selected
   */
  #drawChords(shape, points, selected) {
    let [all, own] = ["", ""];
    for (const { id, role, parent, children, orphan } of shape.branches.values()) {
      const [from, to] = [points.get(parent?.id ?? ""), points.get(id)];
      if (!from || !to || orphan || role === "missing" || role === "absent") continue;
      // Short chords hug the ring and long ones pass near the centre.
      const pull = 0.45 - Math.hypot(from.x - to.x, from.y - to.y) / (MEMBER_ORBIT * 6);
      const chord = `M${from.x} ${from.y}Q${(from.x + to.x) * pull} ${(from.y + to.y) * pull} ${to.x} ${to.y}`;
      if (shape.branches.size <= MOST_CHORDS || (children.length > 0 && parent?.role === "root")) all += chord;
      if (id === selected || parent?.id === selected) own += chord;
    }
    setAttributes(this.#chords, { d: all });
    setAttributes(this.#ownChords, { d: own });
  }
}

/** @param {string} id */
function angleOf(id) {
  return (Number.parseInt(id.slice(0, 8), 16) / 2 ** 32) * 2 * Math.PI;
}

/**
 * @param {number} angle
 * @param {number} distance
 */
function polar(angle, distance) {
  return { x: Math.round(Math.sin(angle) * distance * 10) / 10, y: Math.round(-Math.cos(angle) * distance * 10) / 10 };
}

/**
 * @param {KnownNode[]} nodes
 * @param {number} radius
 */
function place(nodes, radius) {
  const pitch = 2 * radius + 2;
  /** @type {Map<string, Point>} */
  const points = new Map();
  /** @type {Point[]} */
  const taken = [];
  for (const { id, guest } of nodes) {
    const orbit = guest ? GUEST_ORBIT : MEMBER_ORBIT;
    const options = LANES.filter((lane) => Math.abs(lane * pitch) <= 33).map((lane) =>
      polar(angleOf(id), orbit + lane * pitch),
    );
    const free = options.find((at) => taken.every(({ x, y }) => Math.hypot(at.x - x, at.y - y) >= pitch - 0.5));
    points.set(id, free ?? options[0]);
    taken.push(free ?? options[0]);
  }
  return points;
}

/**
 * A label that would cover another label or a node is left out, unless it is one of `first`.
 * @param {Map<string, KnownNode>} nodes
 * @param {Map<string, Point>} points
 * @param {string[]} first
 */
function placeLabels(nodes, points, first) {
  /** @type {Map<string, Point>} */
  const labels = new Map();
  const crowded = nodes.size > MOST_LABELS;
  for (const id of new Set(crowded ? first : [...first, ...nodes.keys()])) {
    const point = points.get(id);
    if (!point) continue;
    const angle = angleOf(id);
    const clearance = 19 + 11 * Math.abs(Math.sin(angle));
    const from = Math.hypot(point.x, point.y);
    // Outside, the label of a node in an inner lane would seem to be its neighbour's.
    const inside = nodes.get(id)?.guest || (!crowded && from < MEMBER_ORBIT - 1);
    const distance = inside ? from - clearance : Math.max(from, MEMBER_ORBIT) + clearance;
    const at = polar(angle, distance + (crowded ? 4 : 0));
    const covers = (/** @type {Iterable<Point>} */ others, /** @type {number} */ width) =>
      [...others].some(({ x, y }) => Math.abs(x - at.x) < width && Math.abs(y - at.y) < 13);
    if (covers(labels.values(), 30) || (!first.includes(id) && covers(points.values(), 20))) continue;
    labels.set(id, at);
  }
  return labels;
}
