// Tells the visitor whether what the page shows is current.

import { byId, setAttributes, setText } from "./dom.js";
import { clock, reason } from "./format.js";
import { needsToken } from "./gateway.js";

/** @type {number | null} */
let lastAnswer = null;

const CUT_OFF =
  "The node that serves this page is cut off from every other member. It sees only itself and its guests.";

export function linkIsUp(isCutOff = false) {
  lastAnswer = Date.now();
  if (isCutOff) show("cut-off", "Cut off", CUT_OFF);
  else show("live", "Live", "");
}

/** @param {unknown} error */
export function linkIsDown(error) {
  const stale = lastAnswer === null ? "" : ` What you see is from ${clock(lastAnswer)}.`;
  if (needsToken(error)) show("locked", "Needs a token", `${reason(error)}${stale}`);
  else show("lost", "Gateway lost", `${reason(error)} Trying again.${stale}`);
}

/**
 * @param {string} state
 * @param {string} label
 * @param {string} trouble
 */
function show(state, label, trouble) {
  setAttributes(byId("link"), { "data-state": state });
  setText(byId("link"), label);
  byId("trouble").hidden = trouble === "";
  setText(byId("trouble"), trouble);
  document.body.classList.toggle("stale", trouble !== "");
}
