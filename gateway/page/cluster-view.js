// The view of a cluster: polls the gateway, keeps what the visitor chose, and hands both to the panels.

/** @import { Cluster, Demo } from "./answers.js" */

import { choose, chosen, followAddress, preselect } from "./address.js";
import { DemoPanel } from "./demo.js";
import { showDetails } from "./details.js";
import { byId, setText } from "./dom.js";
import { EventLog } from "./events.js";
import { plural, reason } from "./format.js";
import { getJson, Refusal, withToken } from "./gateway.js";
import { KnownNodes, STATE_NAMES } from "./known-nodes.js";
import { linkIsDown, linkIsUp } from "./link.js";
import { Plots } from "./plots.js";
import { Poller } from "./poller.js";
import { PublishBox } from "./publish.js";
import { Rates } from "./rates.js";
import { Ring } from "./ring.js";
import { SubscribersPanel } from "./subscribers-panel.js";
import { TailBox } from "./tail.js";
import { TopicsPanel } from "./topics-panel.js";
import { TreePanel } from "./tree-panel.js";

/** @typedef {{topic: string, cluster: Cluster, refusal: string}} Survey */

/** The last topic that the gateway rejected. It is not asked about again. */
let rejected = { topic: "", why: "" };

export class ClusterView {
  /** @type {Survey | null} */
  #survey = null;
  /** @type {string | null} */
  #selected = null;
  #topic = "";
  #wasDown = false;

  #knownNodes = new KnownNodes();
  #rates = new Rates();
  #topics = new TopicsPanel((topic) => choose({ topic }));
  #subscribers = new SubscribersPanel((id) => this.#select(id));
  #ring = new Ring((id) => this.#select(id));
  #tree = new TreePanel({
    select: (id) => this.#select(id),
    chooseTopic: (topic) => choose({ topic }),
    redraw: () => this.#draw(),
  });
  #plots = new Plots();
  #events = new EventLog();
  #publish = new PublishBox((topic) => this.#suggestTopic(topic));
  #tail = new TailBox(this.#knownNodes);
  #demo = new DemoPanel(this.#knownNodes, (id) => {
    this.#knownNodes.markCrashed(id, performance.now());
    this.#draw();
  });

  #clusterPoller = new Poller(
    () => withToken(() => survey(this.#topic)),
    (answer) => this.#surveyed(answer),
    (error) => {
      this.#wasDown = true;
      linkIsDown(error);
    },
  );
  // On its own, so that the counts keep running while a survey waits for a crashed node.
  #demoPoller = new Poller(
    () => getJson("v1/demo"),
    (demo) => this.#demoAnswered(demo),
    () => {
      this.#wasDown = true;
    },
  );

  constructor() {
    followAddress(() => this.#setTopic(chosen("topic")));
  }

  start() {
    this.#clusterPoller.start();
    this.#demoPoller.start();
    this.#topics.start();
  }

  stop() {
    this.#topics.stop();
    this.#clusterPoller.stop();
    this.#demoPoller.stop();
  }

  /** @param {Survey} answer */
  #surveyed(answer) {
    const now = performance.now();
    // Whatever answers after an outage may be a demo where there was none.
    if (this.#wasDown) this.#demoPoller.start();
    this.#wasDown = false;
    linkIsUp(answer.cluster.cut_off);
    this.#survey = answer;
    this.#knownNodes.update(answer.cluster, now);
    this.#rates.update(answer.cluster, now);
    this.#events.update(answer.cluster);
    this.#plots.draw(this.#rates.samples, answer.cluster.events, now);
    this.#draw();
  }

  /** @param {Demo | null} demo */
  #demoAnswered(demo) {
    const isNew = demo !== null && this.#demo.topic === null;
    this.#demo.update(demo);
    if (demo === null) this.#demoPoller.stop();
    else if (isNew) this.#suggestTopic(demo.topic);
  }

  /** @param {string} topic */
  #suggestTopic(topic) {
    if (this.#topic === "") preselect({ topic });
  }

  /** @param {string} topic */
  #setTopic(topic) {
    this.#topic = topic;
    this.#clusterPoller.refresh();
    this.#topics.setChosen(topic);
    this.#tree.setTopic(topic);
    this.#publish.suggest(topic === this.#demo.topic ? "" : topic);
    this.#tail.suggest(topic);
    this.#draw();
  }

  /** @param {string} id */
  #select(id) {
    this.#selected = id;
    this.#draw();
  }

  #draw() {
    if (this.#survey === null) return;
    const { cluster, topic, refusal } = this.#survey;
    const known = this.#knownNodes;
    const isListed = (/** @type {string} */ id) =>
      known.nodes.has(id) || cluster.subscribers.some((it) => it.id === id);
    if (this.#selected !== null && !isListed(this.#selected)) this.#selected = null;
    const flowing = (/** @type {string} */ id) =>
      topic === this.#demo.topic && (this.#rates.of(id)?.delivered ?? 0) > 0;
    const answer = topic === this.#topic ? { ...cluster, refusal } : null;
    const shape = this.#tree.draw(answer, known, this.#selected, flowing);
    this.#subscribers.draw(this.#topic, answer, this.#selected);
    this.#ring.draw(known, shape, this.#selected);
    const shown = this.#selected ?? cluster.self;
    showDetails(shown, known, cluster, this.#rates.of(shown), shape);
    this.#demo.setTargets(this.#topic, shape.roots.find(({ tree }) => tree === this.#demo.topic)?.id, this.#selected);
    setText(byId("summary"), summarize(known, cluster.self));
  }
}

/**
 * A topic that the gateway rejects must not blind the rest of the page.
 * @param {string} topic
 * @returns {Promise<Survey>}
 */
async function survey(topic) {
  if (topic === rejected.topic) return { topic, cluster: await getJson("v1/cluster"), refusal: rejected.why };
  try {
    return { topic, cluster: await getJson("v1/cluster", { topic }), refusal: "" };
  } catch (error) {
    if (topic === "" || !(error instanceof Refusal && [400, 413, 414, 431].includes(error.status))) throw error;
    rejected = { topic, why: reason(error) };
    return survey(topic);
  }
}

/**
 * @param {KnownNodes} knownNodes
 * @param {string} self
 */
function summarize(knownNodes, self) {
  const nodes = [...knownNodes.nodes.values()];
  const alive = nodes.filter((node) => node.state === "alive");
  const guests = alive.filter((node) => node.guest).length;
  const parts = [plural(alive.length - guests, "member")];
  if (guests > 0) parts.push(plural(guests, "guest"));
  for (const state of /** @type {const} */ (["silent", "doomed"])) {
    const inState = nodes.filter((node) => node.state === state).length;
    if (inState > 0) parts.push(`${inState} ${STATE_NAMES[state]}`);
  }
  return [...parts, `seen from ${knownNodes.nameOf(self)}`].join(" · ");
}
