// A panel for each store: whether it takes writes, and its replicas.

/** @import { Replica, Store } from "./answers.js" */
/** @import { Cell } from "./list-table.js" */

import { byId, say, setText, typed } from "./dom.js";
import { count, plural, shortId, visible } from "./format.js";
import { setRows } from "./list-table.js";

/** @param {Store[]} stores */
export function drawStores(stores) {
  const [panels, template] = [byId("stores"), typed("store-template", HTMLTemplateElement)];
  while (panels.children.length > stores.length) panels.lastElementChild?.remove();
  while (panels.children.length < stores.length) panels.append(template.content.cloneNode(true));
  stores.forEach((store, index) => {
    const panel = panels.children[index];
    setText(panel.querySelectorAll("h2 bdi")[0], visible(store.name, 128));
    say(panel.querySelectorAll(".badge")[0], ...stateOf(store));
    setRows(panel.querySelectorAll("table")[0], store.replicas.map(replicaRow));
  });
  panels.hidden = stores.length === 0;
}

/**
 * @param {Store} store
 * @returns {["good" | "warn" | "bad", string]}
 */
function stateOf({ has_leader, replicas }) {
  const unreachable = replicas.filter(({ role }) => role === "unreachable").length;
  const full = replicas.filter((replica) => replica.full).length;
  if (unreachable === replicas.length) return ["bad", "No replica answers"];
  if (!has_leader) return ["bad", "No leader: it can neither store nor be read"];
  if (full > 0) return ["bad", `${plural(full, "disk")} full`];
  if (unreachable > 0) return ["warn", `${unreachable} of ${replicas.length} replicas unreachable`];
  return ["good", "Healthy"];
}

/** @param {Replica} replica */
function replicaRow({ id, name, role, behind, full }) {
  const tone = role === "unreachable" || full ? "bad" : role === "leader" ? "good" : undefined;
  /** @type {Cell[]} */
  const cells = [
    { text: shortId(id), title: id },
    { text: full ? `${role}, disk full` : role, tone },
    { text: behind === null ? "–" : count(behind) },
  ];
  return { label: name === null ? shortId(id) : visible(name, 80), note: "", cells };
}
