// Selection in a drawing, by pointer and by keyboard.
//
// The drawing is one tab stop and keeps the focus itself, naming the current mark by
// aria-activedescendant. So marks can come and go without the focus being lost.

const TYPING_PAUSE_MS = 900;
/** How far from a mark a click still picks it. At 200 nodes a mark is smaller than a fingertip. */
const REACH = 28;

/** @type {Record<string, number>} */
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 10, PageUp: -10 };

export class Picker {
  #box;
  /** @type {string[]} */
  #order = [];
  /** @type {string | null} */
  #selected = null;
  #typed = { text: "", at: 0 };

  /**
   * @param {HTMLElement} box
   * @param {(id: string) => void} select
   * @param {(from: string, key: string) => string | undefined} steer Overrides the plain order.
   */
  constructor(box, select, steer = () => undefined) {
    this.#box = box;
    box.addEventListener("click", (event) => {
      const id = this.#nearest(event.clientX, event.clientY);
      if (id) select(id);
    });
    box.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const id = (this.#selected && steer(this.#selected, event.key)) || this.#target(event);
      if (!id) return;
      event.preventDefault();
      select(id);
      this.#current()?.scrollIntoView({ block: "nearest", inline: "nearest" });
    });
  }

  /**
   * Call it after the marks are drawn.
   * @param {string[]} order
   * @param {string | null} selected
   */
  update(order, selected) {
    this.#order = order;
    this.#selected = selected;
    const current = this.#current();
    if (current) this.#box.setAttribute("aria-activedescendant", current.id);
    else this.#box.removeAttribute("aria-activedescendant");
  }

  #current() {
    return [...this.#box.querySelectorAll('[aria-selected="true"]')].at(-1);
  }

  /** @param {KeyboardEvent} event */
  #target({ key, timeStamp }) {
    const order = this.#order;
    if (key === "Home") return order[0];
    if (key === "End") return order.at(-1);
    if (Object.hasOwn(STEPS, key)) {
      const index = order.indexOf(this.#selected ?? "");
      return index < 0 ? order[0] : order.at((index + STEPS[key]) % order.length);
    }
    if (!/^[0-9a-f]$/i.test(key)) return undefined;
    const text = (timeStamp - this.#typed.at < TYPING_PAUSE_MS ? this.#typed.text : "") + key.toLowerCase();
    this.#typed = { text, at: timeStamp };
    return order.find((id) => id.startsWith(text));
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  #nearest(x, y) {
    let best = { id: "", distance: REACH };
    for (const body of this.#box.querySelectorAll("[data-node] > .body")) {
      const { left, top, width, height } = body.getBoundingClientRect();
      const distance = Math.hypot(left + width / 2 - x, top + height / 2 - y);
      if (distance < best.distance) best = { id: body.parentElement?.dataset.node ?? "", distance };
    }
    return best.id;
  }
}
