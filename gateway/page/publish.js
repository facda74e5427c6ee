// The box that publishes one message and shows its receipt.

/** @import { Receipt } from "./answers.js" */

import { byId, onSubmit, say, typed } from "./dom.js";
import { plural, reason } from "./format.js";
import { request, withToken } from "./gateway.js";

export class PublishBox {
  #topic = typed("publish-topic", HTMLInputElement);
  #payload = typed("publish-payload", HTMLTextAreaElement);
  #published;
  #latest = 0;

  /** @param {(topic: string) => void} published */
  constructor(published) {
    this.#published = published;
    onSubmit("publish-form", () => this.#publish());
    this.#payload.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#payload.form?.requestSubmit();
    });
  }

  /**
   * A default gives way to whatever the visitor has typed.
   * @param {string} topic
   */
  suggest(topic) {
    this.#topic.defaultValue = topic;
  }

  async #publish() {
    const generation = ++this.#latest;
    const [topic, body] = [this.#topic.value, this.#payload.value];
    /** @type {(tone: "good" | "warn" | "bad" | "plain", text: string) => void} */
    const show = (tone, text) => {
      if (generation === this.#latest) say(byId("receipt"), tone, text);
    };
    show("plain", "Waiting for the receipt…");
    try {
      const response = await withToken(() => request("v1/publish", { topic }, { method: "POST", body }));
      const { status, subscribers } = /** @type {Receipt} */ (await response.json());
      const reached = plural(subscribers, "subscriber");
      if (status === "complete") show("good", `Complete: ${reached}`);
      else show("warn", status === "incomplete" ? `Incomplete: ${reached}` : "No subscribers");
      this.#published(topic);
    } catch (error) {
      show("bad", reason(error));
    }
  }
}
