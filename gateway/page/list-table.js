// A table whose rows are updated in place, and of which the visitor can choose one.
//
// Each row has a radio button, so the table is one tab stop and the arrow keys move through it.

import { byId, html, say, setAttributes, setText } from "./dom.js";

/** @typedef {{text: string, tone?: "good" | "warn" | "bad", title?: string}} Cell */
/** @typedef {{key: string, label: string, note: string, cells: Cell[]}} Row */

export class ListTable {
  #id;
  #body;
  #heads;
  /** @type {Map<string, HTMLTableRowElement>} */
  #rows = new Map();

  /**
   * @param {string} id A table with its head. Each cell takes the class of its column's head.
   * @param {(key: string) => void} choose
   */
  constructor(id, choose) {
    this.#id = id;
    this.#heads = [...byId(id).querySelectorAll("th")];
    this.#body = byId(id).appendChild(html("tbody"));
    this.#body.addEventListener("click", ({ target }) => {
      const radio = target instanceof Element ? target.closest("tr")?.querySelector("input") : null;
      if (radio) choose(radio.value);
    });
  }

  /**
   * @param {Row[]} rows
   * @param {string} chosen
   */
  draw(rows, chosen) {
    const keys = new Set(rows.map(({ key }) => key));
    for (const [key, element] of this.#rows) {
      if (keys.has(key)) continue;
      element.remove();
      this.#rows.delete(key);
    }
    for (const row of rows) fill(this.#rows.get(row.key) ?? this.#add(row.key), row, row.key === chosen);
    this.#sort(rows);
    byId(this.#id).hidden = rows.length === 0;
  }

  /** @param {string} key */
  #add(key) {
    const radio = html("input", { type: "radio", name: this.#id, value: key });
    const name = html("th", { scope: "row" }, html("div", {}, radio, html("bdi"), html("bdi", { class: "quiet" })));
    const cells = this.#heads.slice(1).map(({ className }) => html("td", { class: className }));
    const element = this.#body.appendChild(html("tr", {}, name, ...cells));
    this.#rows.set(key, element);
    return element;
  }

  /**
   * Rows do not move under the pointer, and the one with the focus keeps it.
   * @param {Row[]} rows
   */
  #sort(rows) {
    const sorted = rows.flatMap(({ key }) => this.#rows.get(key) ?? []);
    const isSorted = sorted.every((element, index) => element === this.#body.children[index]);
    if (isSorted || (this.#body.matches(":hover") && matchMedia("(hover: hover)").matches)) return;
    const focused = sorted.findIndex((element) => element.contains(document.activeElement));
    this.#body.prepend(...sorted.slice(0, Math.max(focused, 0)));
    this.#body.append(...sorted.slice(focused + 1));
  }
}

/**
 * Fills a table in which nothing can be chosen.
 * @param {HTMLTableElement} table With its head, as for a `ListTable`.
 * @param {Omit<Row, "key">[]} rows
 */
export function setRows(table, rows) {
  const [body, heads] = [table.tBodies[0] ?? table.createTBody(), [...table.rows[0].cells].slice(1)];
  while (body.rows.length > rows.length) body.deleteRow(-1);
  while (body.rows.length < rows.length) {
    const name = html("th", { scope: "row" }, html("bdi"), html("bdi", { class: "quiet" }));
    body.insertRow().append(name, ...heads.map(({ className }) => html("td", { class: className })));
  }
  for (const [index, row] of rows.entries()) fillTexts(body.rows[index], row);
  table.hidden = rows.length === 0;
}

/**
 * @param {HTMLTableRowElement} element
 * @param {Row} row
 * @param {boolean} isChosen
 */
function fill(element, row, isChosen) {
  const [radio] = element.querySelectorAll("input");
  radio.checked = isChosen;
  setAttributes(radio, { "aria-label": row.label });
  fillTexts(element, row);
}

/**
 * @param {HTMLTableRowElement} element
 * @param {Omit<Row, "key">} row
 */
function fillTexts(element, { label, note, cells }) {
  const [name, quiet] = element.querySelectorAll("bdi");
  setText(name, label);
  setText(quiet, note);
  cells.forEach(({ text, tone, title }, index) => {
    say(element.cells[index + 1], tone ?? "plain", text);
    setAttributes(element.cells[index + 1], { title: title ?? "" });
  });
}
