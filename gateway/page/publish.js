// The box that publishes one message and shows its receipt.

/** @import { Receipt } from "./answers.js" */

import { byId, onSubmit, say, typed } from "./dom.js";
import { plural, reason } from "./format.js";
import { mayHaveTakenEffect, request, withToken } from "./gateway.js";

/** A frozen gateway would keep the box waiting for ever. */
const TIMEOUT_MS = 60_000;

export class PublishBox {
  #topic = typed("publish-topic", HTMLInputElement);
  #payload = typed("publish-payload", HTMLTextAreaElement);
  #published;
  #button = byId("publish");

  /** @param {(topic: string) => void} published */
  constructor(published) {
    this.#published = published;
    onSubmit("publish-form", () => this.#publish());
    // The first click of a double click may have had its receipt already.
    this.#button.addEventListener("click", (event) => {
      if (event.detail > 1) event.preventDefault();
    });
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
    if (this.#button.ariaDisabled === "true") return;
    this.#button.ariaDisabled = "true";
    const [topic, body, output] = [this.#topic.value, this.#payload.value, byId("receipt")];
    say(output, "plain", "Waiting for the receipt…");
    try {
      const send = () =>
        request("v1/publish", { topic }, { method: "POST", body, signal: AbortSignal.timeout(TIMEOUT_MS) });
      /** @type {Receipt} */
      const receipt = await (await withToken(send)).json();
      say(output, receipt.status === "complete" ? "good" : "warn", describe(receipt));
      this.#published(topic);
    } catch (error) {
      if (mayHaveTakenEffect(error))
        say(output, "warn", `Outcome unknown: it may have been published. ${reason(error)}`);
      else say(output, "bad", reason(error));
    } finally {
      this.#button.ariaDisabled = "false";
    }
  }
}

/** @param {Receipt} receipt */
function describe({ status, subscribers, reason: why }) {
  const reached = plural(subscribers, "subscriber");
  if (status === "no_subscribers") return "No subscribers";
  return status === "complete" ? `Complete: ${reached}` : `Incomplete: ${reached}; ${reason(why?.message ?? "")}`;
}
