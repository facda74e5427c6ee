// A subscription by server-sent events.
//
// It uses fetch, not EventSource, which hides why a request was refused and can only send a token
// in the URL, where proxies log it.

/** @import { StreamEvent } from "./answers.js" */

import { Refusal, request, withToken } from "./gateway.js";

const RETRY_MS = 1000;

/**
 * Runs until `signal` aborts, and resumes a broken connection. Throws if the gateway refuses.
 * @param {{topic: string, filter: string}} query
 * @param {AbortSignal} signal
 * @param {{opened: () => void, broke: () => void, received: (event: StreamEvent) => void}} listener
 */
export async function subscribe(query, signal, { opened, broke, received }) {
  let lastId = "";
  let wasOpen = false;
  while (!signal.aborted) {
    try {
      const headers = new Headers(lastId ? { "Last-Event-ID": lastId } : {});
      const response = await withToken(() => request("v1/subscribe", query, { headers, signal }));
      // With no id to resume from, the gateway cannot know that anything was missed.
      if (wasOpen && !lastId) received({ type: "gap", publisher: null, missed: null });
      wasOpen = true;
      opened();
      await readEvents(response, (id, data) => {
        lastId = id || lastId;
        if (data && !signal.aborted) received(JSON.parse(data));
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
 * @param {(id: string, data: string) => void} dispatch
 */
async function readEvents(response, dispatch) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [unfinished, id, data] = ["", "", ""];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    // Only the new chunk is searched, so a line of megabytes is not scanned again and again.
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) data += line.slice("data:".length);
      else if (line.startsWith("id:")) id = line.slice("id:".length).trim();
      else if (line === "" || line === "\r") {
        dispatch(id, data.trim());
        [id, data] = ["", ""];
      }
    }
  }
}
