// Starts the page, and shows the view that the address names. A view owns one child of <main> and its
// own polling, and shares only the masthead (link.js, token.js) with other views.

import { addressWith, chosen, followAddress } from "./address.js";
import { ClusterView } from "./cluster-view.js";
import { byId, setAttributes } from "./dom.js";
import { SpacesView } from "./spaces-view.js";
import { StreamsView } from "./streams-view.js";

const cluster = new ClusterView();
const spaces = new SpacesView();
const streams = new StreamsView();
const NAMES = /** @type {const} */ (["cluster", "streams", "tuples", "activity"]);
let shown = "";

followAddress(() => {
  const wanted = NAMES.find((name) => name === chosen("view")) ?? "cluster";
  for (const name of NAMES) {
    const href = addressWith({ view: name === "cluster" ? "" : name });
    setAttributes(byId(`to-${name}`), { href, "aria-current": name === wanted ? "page" : "false" });
  }
  byId("cluster-view").hidden = byId("summary").hidden = wanted !== "cluster";
  byId("streams-view").hidden = wanted !== "streams";
  byId("spaces-view").hidden = wanted === "cluster" || wanted === "streams";
  if (wanted !== "cluster") cluster.stop();
  else if (shown !== wanted) cluster.start();
  if (wanted === "streams") streams.show();
  else streams.stop();
  if (wanted === "cluster" || wanted === "streams") spaces.stop();
  else spaces.show(wanted);
  shown = wanted;
});
