// The symbol of a node, the same in the ring, the tree and their legends. Kinds differ in shape as
// well as in colour.

import { html, setAttributes, setText, svg } from "./dom.js";

/**
 * @typedef {object} MarkStyle
 * @property {string[]} kinds Classes of drawings.css. Empty ones are ignored.
 * @property {number} radius
 */

export class Mark {
  #halo = svg("circle", { class: "halo" });
  #crown = svg("circle", { class: "crown" });
  #body = svg("path", { class: "body" });
  #cross = svg("path", { class: "cross" });
  #label = svg("text");
  #caption = svg("text", { class: "caption" });
  #title = svg("title");
  element = svg("g", {}, this.#title, this.#halo, this.#crown, this.#body, this.#cross, this.#label, this.#caption);

  /** @param {MarkStyle} style */
  applyStyle({ kinds, radius }) {
    const rim = Math.min(radius / 2 + 1, 4);
    const arm = radius * 0.42;
    setAttributes(this.element, { class: ["mark", ...kinds].filter(Boolean).join(" ") });
    setAttributes(this.#halo, { r: radius + rim + (kinds.includes("root") ? 4 : 1) });
    setAttributes(this.#crown, { r: radius + rim });
    setAttributes(this.#body, { d: outline(kinds, radius) });
    setAttributes(this.#cross, { d: `M${-arm} ${-arm}L${arm} ${arm}M${arm} ${-arm}L${-arm} ${arm}` });
  }

  /**
   * @param {string} text
   * @param {number} x
   * @param {number} y
   * @param {"start" | "middle"} anchor
   * @param {string} caption A second line.
   */
  label(text, x, y, anchor, caption = "") {
    setText(this.#label, text);
    setAttributes(this.#label, { x, y, "text-anchor": anchor });
    setText(this.#caption, caption);
    setAttributes(this.#caption, { x, y: y + 14, "text-anchor": anchor });
  }

  /**
   * Makes it an option of the listbox that it is drawn in.
   * @param {string} elementId
   * @param {string} node
   * @param {string} description
   * @param {boolean} selected
   */
  offer(elementId, node, description, selected) {
    setAttributes(this.element, { id: elementId, role: "option", "data-node": node, "aria-selected": `${selected}` });
    setText(this.#title, description);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  moveTo(x, y) {
    setAttributes(this.element, { transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})` });
  }
}

/**
 * @param {string[]} kinds
 * @param {number} r
 */
function outline(kinds, r) {
  if (kinds.includes("publisher")) return `M${-r * 1.1} ${-r * 0.8}H${r * 1.1}L0 ${r * 1.1}Z`;
  if (kinds.includes("slow") || kinds.includes("stalled"))
    return `M${-r * 1.2} 0L0 ${-r * 1.2}L${r * 1.2} 0L0 ${r * 1.2}Z`;
  if (kinds.includes("guest")) return `M${-r * 0.9} ${-r * 0.9}H${r * 0.9}V${r * 0.9}H${-r * 0.9}Z`;
  return `M${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0Z`;
}

/**
 * @param {Element} list
 * @param {Record<string, string[]>} entries The kinds of each name.
 */
export function fillLegend(list, entries) {
  for (const [name, kinds] of Object.entries(entries)) {
    const mark = new Mark();
    mark.applyStyle({ kinds, radius: kinds.includes("root") ? 4 : 5 });
    list.append(html("li", {}, svg("svg", { viewBox: "-8 -8 16 16", "aria-hidden": "true" }, mark.element), name));
  }
}
