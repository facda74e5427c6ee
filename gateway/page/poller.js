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
  #pause;
  #wanted = false;
  #isOutdated = false;
  #busy = false;
  #timer = 0;

  /**
   * @param {() => Promise<T>} ask
   * @param {(answer: T) => void} answered
   * @param {(error: unknown) => void} failed
   * @param {(tookMs: number) => number} pause How long to wait after an answer.
   */
  constructor(ask, answered, failed, pause = (tookMs) => Math.max(INTERVAL_MS - tookMs, INTERVAL_MS / 5)) {
    this.#pause = pause;
    this.#ask = ask;
    this.#answered = answered;
    this.#failed = failed;
    document.addEventListener("visibilitychange", () => this.#poll());
    onTokenChange(() => this.#poll());
  }

  /** As `start`, unless it is running. */
  resume() {
    if (!this.#wanted) this.start();
  }

  /** Asks now, or after the request that is under way, and keeps on asking. */
  start() {
    this.#wanted = this.#isOutdated = true;
    this.#poll();
  }

  /** As `start`, if it is running. */
  refresh() {
    if (this.#wanted) this.start();
  }

  stop() {
    this.#wanted = false;
  }

  async #poll() {
    if (this.#busy || !this.#wanted || document.hidden) return;
    clearTimeout(this.#timer);
    this.#busy = true;
    this.#isOutdated = false;
    const began = performance.now();
    try {
      const answer = await this.#ask();
      this.#pollIn(this.#isOutdated ? 0 : this.#pause(performance.now() - began));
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
