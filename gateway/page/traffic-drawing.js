// Draws a space amid its clients, with a lane for each operation and a mark in flight for each call.
// It is a canvas because hundreds of moving elements would have the browser lay them out every frame.

/** @import { Operation, Traffic } from "./traffic.js" */

import { perSecond, shortId, visible } from "./format.js";
import { FLIGHT_MS, OPERATIONS } from "./traffic.js";

/** @typedef {{x: number, y: number}} Point */

/**
 * Each has a shape as well as a colour, within 8 of the origin.
 * @type {Record<Operation, string>}
 */
export const SHAPES = {
  write: "M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0",
  update: "M0-7L7 0 0 7-7 0Z",
  read: "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0M-3.2 0a3.2 3.2 0 1 1 6.4 0a3.2 3.2 0 1 1-6.4 0",
  take: "M-5-5H5V5H-5Z",
  delete: "M-4-6.5L0-2.5 4-6.5 6.5-4 2.5 0 6.5 4 4 6.5 0 2.5-4 6.5-6.5 4-2.5 0-6.5-4Z",
};
const PATHS = new Map(OPERATIONS.map((operation) => [operation, new Path2D(SHAPES[operation])]));
/** In degrees, in an order that looks balanced however many are taken. */
const ANGLES = [180, 0, 240, 60, 120, 300, 210, 30, 150, 330, 270, 90];
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

export class TrafficDrawing {
  #canvas;
  #context;
  /** @type {{traffic: Traffic, space: string, version: string} | null} */
  #scene = null;
  #frame = 0;
  #size = { x: 0, y: 0 };
  #style;
  /** Of one frame, so that a change of theme shows. */
  #colours = new Map();

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
    this.#context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.#style = getComputedStyle(canvas);
    new ResizeObserver(([{ contentRect }]) => {
      this.#size = { x: contentRect.width, y: contentRect.height };
      canvas.width = contentRect.width * devicePixelRatio;
      canvas.height = contentRect.height * devicePixelRatio;
      this.#draw(performance.now());
    }).observe(canvas);
  }

  /** @param {{traffic: Traffic, space: string, version: string} | null} scene */
  show(scene) {
    this.#scene = scene;
    this.freeze();
    this.#animate(performance.now());
  }

  freeze() {
    cancelAnimationFrame(this.#frame);
  }

  /** @param {number} now */
  #animate(now) {
    this.#draw(now);
    if (reducedMotion.matches || !this.#scene?.traffic.flights.some((flight) => now < flight.startsAt + FLIGHT_MS))
      return;
    this.#frame = requestAnimationFrame(() => this.#animate(performance.now()));
  }

  /** @param {number} now */
  #draw(now) {
    const context = this.#context;
    context.reset();
    this.#colours.clear();
    if (this.#scene === null || this.#canvas.width === 0) return;
    const { traffic, space, version } = this.#scene;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, this.#canvas.width / 2, this.#canvas.height / 2);
    context.textAlign = "center";
    context.textBaseline = "middle";
    context.lineJoin = "round";
    const occupied = traffic.slots.flatMap((client, slot) => (client ? [{ ...client, slot }] : []));
    for (const { slot } of occupied) this.#lanes(traffic, slot);
    if (!reducedMotion.matches) this.#flights(traffic, now);

    const radius = Math.min(66, this.#size.x / 8);
    this.#disc({ x: 0, y: 0 }, radius, "accent");
    this.#text(visible(space, radius / 5), { x: 0, y: -8 }, "ink", `650 ${radius / 4 + 1}px`);
    this.#text(version, { x: 0, y: 13 }, "quiet", "12px");
    for (const { slot, user, node } of occupied) {
      const { x, y } = this.#place(slot);
      const calls = OPERATIONS.reduce((sum, operation) => sum + traffic.rate(operation, slot), 0);
      const side = y < -1 ? -1 : 1;
      this.#disc({ x, y }, 21, calls > 0 ? "member" : "rule");
      this.#text(node ? shortId(node) : "…", { x, y }, "quiet", "11px");
      this.#text(visible(user || "no user", 14), { x, y: y + side * 41 - 8 }, user ? "ink" : "quiet", "600 13px");
      this.#text(calls > 0 ? perSecond(calls) : "idle", { x, y: y + side * 41 + 8 }, "quiet", "12px");
    }
  }

  /**
   * @param {Traffic} traffic
   * @param {number} slot
   */
  #lanes(traffic, slot) {
    const context = this.#context;
    const { x, y } = this.#place(slot);
    for (const operation of OPERATIONS) {
      const calls = traffic.rate(operation, slot);
      if (calls === 0) continue;
      const bend = this.#bend(slot, operation);
      context.globalAlpha = reducedMotion.matches ? 1 : 0.22;
      context.strokeStyle = this.#colour(operation);
      context.lineWidth = 1.5 + 1.5 * Math.log10(1 + calls);
      context.beginPath();
      context.moveTo(x, y);
      context.quadraticCurveTo(bend.x, bend.y, 0, 0);
      context.stroke();
      if (reducedMotion.matches) this.#mark(operation, this.#along(slot, operation, 0.5), 1.5);
    }
    context.globalAlpha = 1;
  }

  /**
   * @param {Traffic} traffic
   * @param {number} now
   */
  #flights(traffic, now) {
    for (const { slot, operation, startsAt, label } of traffic.flights) {
      const done = (now - startsAt) / FLIGHT_MS;
      if (done < 0 || done > 1) continue;
      const at = this.#along(slot, operation, operation === "read" || operation === "take" ? 1 - done : done);
      this.#mark(operation, at, 1);
      if (label === "") continue;
      this.#context.globalAlpha = Math.max(0, Math.min(1, 5 * done - 0.5, 4.5 - 5 * done));
      this.#text(visible(label, 26), { x: at.x, y: at.y - 16 }, operation, "12px");
      this.#context.globalAlpha = 1;
    }
  }

  /** @param {number} slot */
  #place(slot) {
    const angle = (ANGLES[slot] * Math.PI) / 180;
    const across = this.#size.x / 2 - Math.min(80, this.#size.x / 8);
    return { x: Math.cos(angle) * across, y: Math.round(Math.sin(angle) * (this.#size.y / 2 - 62)) };
  }

  /**
   * The control point of a lane.
   * @param {number} slot
   * @param {Operation} operation
   */
  #bend(slot, operation) {
    const { x, y } = this.#place(slot);
    const aside = ((OPERATIONS.indexOf(operation) - 2) * Math.min(26, this.#size.x / 32)) / Math.hypot(x, y);
    return { x: x * 0.6 - y * aside, y: y * 0.6 + x * aside };
  }

  /**
   * @param {number} slot
   * @param {Operation} operation
   * @param {number} part 0 at the client, and 1 at the space.
   */
  #along(slot, operation, part) {
    const [from, bend] = [this.#place(slot), this.#bend(slot, operation)];
    const [near, far] = [(1 - part) ** 2, 2 * part * (1 - part)];
    return { x: near * from.x + far * bend.x, y: near * from.y + far * bend.y };
  }

  /**
   * @param {Operation} operation
   * @param {Point} at
   * @param {number} scale
   */
  #mark(operation, { x, y }, scale) {
    const context = this.#context;
    context.save();
    context.transform(scale, 0, 0, scale, x, y);
    context.fillStyle = this.#colour(operation);
    context.fill(/** @type {Path2D} */ (PATHS.get(operation)));
    context.restore();
  }

  /**
   * @param {Point} at
   * @param {number} radius
   * @param {string} colour
   */
  #disc({ x, y }, radius, colour) {
    const context = this.#context;
    [context.fillStyle, context.strokeStyle, context.lineWidth] = [this.#colour("well"), this.#colour(colour), 2.5];
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }

  /**
   * @param {string} text
   * @param {Point} at
   * @param {string} colour
   * @param {string} font
   */
  #text(text, { x, y }, colour, font) {
    this.#context.font = `${font} ${this.#style.fontFamily}`;
    this.#context.fillStyle = this.#colour(colour);
    this.#context.fillText(text, x, y);
  }

  /** @param {string} name */
  #colour(name) {
    if (!this.#colours.has(name)) this.#colours.set(name, this.#style.getPropertyValue(`--${name}`));
    return this.#colours.get(name);
  }
}
