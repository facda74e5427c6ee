// What the visitor has chosen, kept in the address's fragment so that a link or a reload shows the same.

const changes = new EventTarget();
window.addEventListener("hashchange", () => changes.dispatchEvent(new Event("change")));

/** @param {string} name */
export function chosen(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
}

/**
 * The present address with some choices changed.
 * @param {Record<string, string>} choices An empty one is removed.
 */
export function addressWith(choices) {
  const all = { ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...choices };
  return `#${new URLSearchParams(Object.entries(all).filter(([, value]) => value !== ""))}`;
}

/**
 * The visitor's choice, which Back undoes.
 * @param {Record<string, string>} choices
 */
export function choose(choices) {
  if (addressWith(choices) !== addressWith({})) history.pushState(null, "", addressWith(choices));
  changes.dispatchEvent(new Event("change"));
}

/**
 * The page's own choice, which Back passes over.
 * @param {Record<string, string>} choices
 */
export function preselect(choices) {
  history.replaceState(null, "", addressWith(choices));
  changes.dispatchEvent(new Event("change"));
}

/**
 * Calls the listener now too.
 * @param {() => void} listener
 */
export function followAddress(listener) {
  changes.addEventListener("change", listener);
  listener();
}
