// Browses one version of a space: its signatures, and the tuples of one as a table, a page at a time.

/** @import { Ask } from "./spaces-view.js" */

import { byId, html, setAttributes, setText, typed } from "./dom.js";
import { count, duration, plural, visible } from "./format.js";
import { cell, members, pieces } from "./json-text.js";

/** @typedef {{types: string[], count: number}} Signature */

const PAGE = 25;

export class TuplesPane {
  #signature = "";
  /** The id that each page up to the present one comes after, but for the first. */
  /** @type {string[]} */
  #cursors = [];
  #next = "";
  #list = typed("signatures", HTMLFieldSetElement);
  /** @type {Map<string, HTMLElement>} */
  #choices = new Map();
  #drawn = "";

  /** @param {() => void} changed */
  constructor(changed) {
    this.#list.addEventListener("change", ({ target }) => {
      if (target instanceof HTMLInputElement) this.#pick(target.value);
      changed();
    });
    /**
     * @param {string} id
     * @param {() => string[]} cursors
     */
    const turns = (id, cursors) =>
      byId(id).addEventListener("click", () => {
        if (byId(id).ariaDisabled === "true") return;
        [this.#cursors, this.#next] = [cursors(), ""];
        changed();
      });
    turns("page-first", () => []);
    turns("page-back", () => this.#cursors.slice(0, -1));
    turns("page-next", () => (this.#next ? [...this.#cursors, this.#next] : this.#cursors));
  }

  reset() {
    this.#pick("");
    this.#drawSignatures([]);
    this.#drawTable([], []);
  }

  /** @param {string} signature */
  #pick(signature) {
    [this.#signature, this.#cursors, this.#next] = [signature, [], ""];
  }

  /**
   * Counting a large space is slow, and must leave its host time for its work.
   * @param {number} tookMs
   */
  pause(tookMs) {
    return Math.max(1000, 10 * tookMs);
  }

  /** @param {Ask} ask */
  async fetch(ask) {
    const asked = this.#cursors;
    /** @type {Signature[]} */
    const all = (await (await ask("/signatures")).json()).signatures;
    const signature = all.find((it) => key(it) === this.#signature) ?? all[0];
    let cursors = signature && key(signature) === this.#signature ? asked : [];
    const template = JSON.stringify(signature?.types.map((type) => ({ type })));
    const read = async () =>
      members(await (await ask("/page", { after: cursors.at(-1) ?? "", limit: String(PAGE) }, template)).text());
    let page = signature ? await read() : { tuples: "[]" };
    // The tuples of a later page may all have been taken.
    if (page.tuples === "[]" && cursors.length > 0) {
      cursors = [];
      page = await read();
    }
    return () => {
      if (asked !== this.#cursors) return;
      [this.#signature, this.#cursors, this.#next] = [signature ? key(signature) : "", cursors, page.next ?? ""];
      this.#drawSignatures(all);
      this.#drawTable(signature?.types ?? [], pieces(page.tuples).map(members));
      setText(byId("tuples-count"), signature ? `${plural(signature.count, "tuple")}, oldest first` : "");
      setText(byId("page-number"), `Page ${count(cursors.length + 1)}`);
      for (const id of ["page-first", "page-back"]) byId(id).ariaDisabled = String(cursors.length === 0);
      byId("page-next").ariaDisabled = String(this.#next === "");
    };
  }

  /**
   * Each keeps its place while counts change, and so keeps the focus.
   * @param {Signature[]} all
   */
  #drawSignatures(all) {
    const present = new Set(all.map(key));
    for (const [name, label] of this.#choices) {
      if (present.has(name)) continue;
      label.remove();
      this.#choices.delete(name);
    }
    for (const signature of all) {
      const name = key(signature);
      const label = this.#choices.get(name) ?? this.#addChoice(name);
      const [radio, , amount] = label.children;
      if (radio instanceof HTMLInputElement) radio.checked = name === this.#signature;
      setText(amount, count(signature.count));
    }
    const total = all.reduce((sum, signature) => sum + signature.count, 0);
    setText(byId("signatures-total"), plural(total, "tuple"));
  }

  /** @param {string} name */
  #addChoice(name) {
    const radio = html("input", { type: "radio", name: "signature", value: name });
    const label = html("label", {}, radio, html("code", {}, visible(name, 120)), html("span", { class: "quiet" }));
    this.#choices.set(name, label);
    this.#list.append(label);
    return label;
  }

  /**
   * @param {string[]} types
   * @param {Record<string, string>[]} rows
   */
  #drawTable(types, rows) {
    const expires = rows.some((row) => row.ttl_ms !== "null");
    const table = typed("tuples", HTMLTableElement);
    const drawn = JSON.stringify([types, expires, rows.map((row) => [row.id, row.tuple])]);
    // To replace the same rows would drop the visitor's selection.
    if (drawn !== this.#drawn) {
      this.#drawn = drawn;
      const heads = ["id", ...types, ...(expires ? ["expires in"] : [])].map((name) =>
        html("th", { scope: "col", class: ["id", "int", "float"].includes(name) ? "number" : "" }, name),
      );
      const lines = rows.map((row) => {
        const cells = pieces(row.tuple).map(cell);
        return html(
          "tr",
          {},
          html("th", { scope: "row", class: "number" }, row.id),
          ...cells.map(({ kind, text }) => html("td", { class: kind }, html("div", {}, text))),
          ...(expires ? [html("td", { class: "expiry" })] : []),
        );
      });
      table.replaceChildren(html("thead", {}, html("tr", {}, ...heads)), html("tbody", {}, ...lines));
    }
    table.querySelectorAll(".expiry").forEach((td, index) => {
      setText(td, rows[index].ttl_ms === "null" ? "" : duration(Number(rows[index].ttl_ms)));
    });
    setAttributes(table, { "aria-label": `Tuples of ${types.join(", ")}` });
    table.hidden = rows.length === 0;
    byId("tuples-empty").hidden = rows.length > 0;
  }
}

/** @param {Signature} signature */
function key(signature) {
  return signature.types.join(", ");
}
