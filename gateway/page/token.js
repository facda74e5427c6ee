// The visitor's token, and the dialog that asks for it.

import { byId, onSubmit, setText, typed } from "./dom.js";

const KEY = "rootcast-token";
const dialog = typed("token-dialog", HTMLDialogElement);
const input = typed("token", HTMLInputElement);
const opener = byId("token-open");
const signOut = byId("token-forget");
const changes = new EventTarget();

let token = "";
try {
  token = sessionStorage.getItem(KEY) ?? "";
} catch {
  // A browser may forbid storage. The token then lasts as long as the page.
}
opener.hidden = signOut.hidden = token === "";

export function currentToken() {
  return token;
}

/** @param {() => void} listener */
export function onTokenChange(listener) {
  changes.addEventListener("change", listener);
}

/**
 * Resolves to whether the visitor gave a token. Callers that overlap share one dialog.
 * @param {string} why
 * @returns {Promise<boolean>}
 */
export function askForToken(why) {
  opener.hidden = false;
  setText(byId("token-reason"), why);
  if (!dialog.open) {
    dialog.returnValue = "";
    dialog.showModal();
  }
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "given"), { once: true });
  });
}

/** @param {string} next */
function keep(next) {
  token = next;
  signOut.hidden = token === "";
  try {
    sessionStorage.setItem(KEY, token);
  } catch {
    // As above.
  }
}

// Reloading takes from the page all that the token has shown, and ends its tail.
signOut.addEventListener("click", () => {
  keep("");
  location.reload();
});
onSubmit("token-form", () => {
  keep(input.value.trim());
  input.value = "";
  dialog.close("given");
  changes.dispatchEvent(new Event("change"));
});
byId("token-cancel").addEventListener("click", () => dialog.close());
opener.addEventListener("click", () => askForToken(token ? "A new token replaces the one in use." : ""));
