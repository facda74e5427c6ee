// Starts the page. A view owns one child of <main> and its own polling, and shares only the
// masthead (link.js, token.js) with other views.

import { ClusterView } from "./cluster-view.js";

new ClusterView().start();
