// Starts the page, and shows the view that the address names. A view owns one child of <main> and its
// own polling, and shares only the masthead (link.js, token.js) with other views.

import { addressWith, chosen, followAddress } from "./address.js";
import { ClusterView } from "./cluster-view.js";
import { byId, setAttributes } from "./dom.js";
import { SpacesView } from "./spaces-view.js";

const cluster = new ClusterView();
const spaces = new SpacesView();
const NAMES = /** @type {const} */ (["cluster", "tuples", "activity"]);
let shown = "";

followAddress(() => {
  const wanted = NAMES.find((name) => name === chosen("view")) ?? "cluster";
  for (const name of NAMES) {
    const href = addressWith({ view: name === "cluster" ? "" : name });
    setAttributes(byId(`to-${name}`), { href, "aria-current": name === wanted ? "page" : "false" });
  }
  byId("cluster-view").hidden = byId("summary").hidden = wanted !== "cluster";
  byId("spaces-view").hidden = wanted === "cluster";
  if (wanted === "cluster") {
    spaces.stop();
    if (shown !== wanted) cluster.start();
  } else {
    cluster.stop();
    spaces.show(wanted);
  }
  shown = wanted;
});
