// A subscription by server-sent events.
//
// It uses fetch, not EventSource, which hides why a request was refused and can only send a token
// in the URL, where proxies log it.

/** @import { StreamEvent } from "./answers.js" */

import { Refusal, request, withToken } from "./gateway.js";

const RETRY_MS = 1000;

/**
 * Runs until `signal` aborts, and reconnects with a gap. Throws if the gateway refuses.
 *
 * The stream ends with its connection. One that waited to be resumed after Stop, or after the tab has
 * closed, would make every matching receipt incomplete meanwhile.
 * @param {{topic: string, filter: string}} query
 * @param {AbortSignal} signal
 * @param {{opened: () => void, broke: () => void, received: (event: StreamEvent, json: string) => void}} listener
 */
export async function subscribe(query, signal, { opened, broke, received }) {
  let wasOpen = false;
  while (!signal.aborted) {
    try {
      const open = () => request("v1/subscribe", { ...query, resume: "false", not_evaluable: "true" }, { signal });
      // A stream does not go on under another token.
      const response = await (wasOpen ? open() : withToken(open));
      if (wasOpen) received({ type: "gap", publisher: null, missed: null }, "");
      wasOpen = true;
      opened();
      await readEvents(response, (data) => {
        if (data && !signal.aborted) received(JSON.parse(data), data);
      });
    } catch (error) {
      if (error instanceof Refusal && error.status < 500) throw error;
    }
    if (signal.aborted) return;
    broke();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/**
 * @param {Response} response
 * @param {(data: string) => void} dispatch
 */
async function readEvents(response, dispatch) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [unfinished, data] = ["", ""];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    // Only the new chunk is searched, so a line of megabytes is not scanned again and again.
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) data += line.slice("data:".length);
      else if (line === "" || line === "\r") {
        dispatch(data.trim());
        data = "";
      }
    }
  }
}
