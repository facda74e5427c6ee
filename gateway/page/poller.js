// Repeats a request: one at a time, and only while the page can be seen.

import { needsToken } from "./gateway.js";
import { onTokenChange } from "./token.js";

const INTERVAL_MS = 500;
const RETRY_MS = 1500;

/** @template T */
export class Poller {
  #ask;
  #answered;
  #failed;
  #wanted = false;
  #busy = false;
  #timer = 0;

  /**
   * @param {() => Promise<T>} ask
   * @param {(answer: T) => void} answered
   * @param {(error: unknown) => void} failed
   */
  constructor(ask, answered, failed) {
    this.#ask = ask;
    this.#answered = answered;
    this.#failed = failed;
    document.addEventListener("visibilitychange", () => this.#poll());
    onTokenChange(() => this.#poll());
  }

  /** Asks now, unless a request is under way, and keeps on asking. */
  start() {
    this.#wanted = true;
    this.#poll();
  }

  stop() {
    this.#wanted = false;
  }

  async #poll() {
    if (this.#busy || !this.#wanted || document.hidden) return;
    clearTimeout(this.#timer);
    this.#busy = true;
    const began = performance.now();
    try {
      const answer = await this.#ask();
      this.#pollIn(Math.max(INTERVAL_MS - (performance.now() - began), INTERVAL_MS / 5));
      this.#answered(answer);
    } catch (error) {
      // Asking again is of no use until there is another token.
      if (!needsToken(error)) this.#pollIn(RETRY_MS);
      this.#failed(error);
    } finally {
      this.#busy = false;
    }
  }

  /** @param {number} delayMs */
  #pollIn(delayMs) {
    clearTimeout(this.#timer);
    this.#timer = window.setTimeout(() => this.#poll(), delayMs);
  }
}
