// One plot of two series over the recent past.

import { html, setAttributes, setText, svg } from "./dom.js";
import { HISTORY_MS, HOLE_MS } from "./rates.js";

const HEIGHT = 124;
const PAD = { left: 52, right: 6, top: 8, bottom: 20 };
const TICK_MS = 20_000;

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {{name: string, values: (number | null)[]}[]} series
 * @property {number[]} ages Of the values, in milliseconds, oldest first.
 * @property {number[]} dooms The ages of moments to mark.
 * @property {(value: number) => string} format
 * @property {boolean} [logarithmic]
 */

export class Plot {
  #panel;
  #canvas = svg("svg", { role: "img", height: HEIGHT });
  #keys = [0, 1].map((index) => {
    const [name, value] = [html("span"), html("b")];
    return { name, value, element: html("p", { class: `key series-${index}` }, name, value) };
  });

  /** @param {HTMLElement} panel */
  constructor(panel) {
    this.#panel = panel;
    panel.querySelector("header")?.append(...this.#keys.map((key) => key.element));
    panel.append(this.#canvas);
  }

  /** @param {Chart} chart */
  draw({ title, series, ages, dooms, format, logarithmic }) {
    const right = this.#canvas.getBoundingClientRect().width - PAD.right;
    const floor = HEIGHT - PAD.bottom;
    const known = series.flatMap(({ values }) => values.filter((value) => value !== null));
    const { ticks, share } = logarithmic ? logAxis(known) : linearAxis(known);
    const x = (/** @type {number} */ age) => (right - (age / HISTORY_MS) * (right - PAD.left)).toFixed(1);
    const y = (/** @type {number} */ value) => (floor - share(value) * (floor - PAD.top)).toFixed(1);

    const parts = [];
    for (const tick of ticks) {
      parts.push(svg("path", { class: "grid", d: `M${PAD.left} ${y(tick)}H${right}` }));
      parts.push(svg("text", { x: PAD.left - 7, y: y(tick), "text-anchor": "end" }, format(tick)));
    }
    for (let age = 0; age <= HISTORY_MS; age += TICK_MS) {
      const place = { x: x(age), y: HEIGHT - 7, "text-anchor": age === 0 ? "end" : "middle" };
      parts.push(svg("text", place, age === 0 ? "now" : `−${age / 1000} s`));
    }
    const marks = dooms.map((age) => `M${x(age)} ${PAD.top}V${floor}`);
    parts.push(svg("path", { class: "doom", d: marks.join("") }));

    series.forEach(({ name, values }, index) => {
      let [line, area] = ["", ""];
      for (const run of runs(values, ages)) {
        const points = run.map(({ age, value }) => `${x(age)} ${y(value)}`);
        // The closing stroke of no length makes a lone value a dot.
        line += `M${points.join("L")}h0`;
        area += `M${x(run[0].age)} ${floor}L${points.join("L")}V${floor}Z`;
      }
      if (index === 0) parts.push(svg("path", { class: "area series-0", d: area }));
      parts.push(svg("path", { class: `line series-${index}`, d: line }));
      const latest = values.at(-1) ?? null;
      setText(this.#keys[index].name, name);
      setText(this.#keys[index].value, latest === null ? "–" : format(latest));
    });
    this.#canvas.replaceChildren(...parts);
    setText(/** @type {Element} */ (this.#panel.querySelector("h2")), title);
    const peak = known.length > 0 ? `at most ${format(Math.max(...known))}` : "no values";
    setAttributes(this.#canvas, { "aria-label": `${title}, last ${HISTORY_MS / 1000} seconds: ${peak}` });
  }
}

/**
 * The stretches without a hole.
 * @param {(number | null)[]} values
 * @param {number[]} ages
 */
function runs(values, ages) {
  /** @type {{age: number, value: number}[][]} */
  const found = [];
  values.forEach((value, index) => {
    if (value === null) return;
    if (index === 0 || values[index - 1] === null || ages[index - 1] - ages[index] > HOLE_MS) found.push([]);
    found[found.length - 1].push({ age: ages[index], value });
  });
  return found;
}

/** @param {number[]} values */
function linearAxis(values) {
  const peak = Math.max(2, ...values);
  const decade = 10 ** Math.floor(Math.log10(peak));
  const top = decade * ([1, 2, 3, 4, 6, 8].find((step) => step * decade >= peak) ?? 10);
  return { ticks: [0, top / 2, top], share: (/** @type {number} */ value) => value / top };
}

/**
 * A repair takes a thousand times as long as a receipt, and both should show.
 * @param {number[]} values
 */
function logAxis(values) {
  const logs = values.length > 0 ? values.map((value) => Math.log10(Math.max(value, 0.01))) : [0];
  const low = Math.floor(Math.min(...logs));
  const high = Math.max(Math.ceil(Math.max(...logs)), low + 2);
  return {
    ticks: Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index)),
    share: (/** @type {number} */ value) => Math.max(Math.log10(value) - low, 0) / (high - low),
  };
}
