// Makes a forest that can be drawn out of what the nodes say of the trees that carry a topic. It has the
// topic's subscribers and the nodes on the way to them, and nobody else.
//
// The nodes answer at different moments, so during a repair their answers may hold no root, two
// roots, parents that are not listed, or a loop. The result never holds a loop.

/** @import { Subscriber, SubscriberState, TopicSurvey, TreeEntry } from "./answers.js" */
/** @import { KnownNode } from "./known-nodes.js" */

/**
 * @typedef {object} Branch One node in one tree.
 * @property {string} key
 * @property {string} tree
 * @property {string} id
 * @property {"root" | "relay" | "subscriber" | "missing" | "absent"} role A node is missing while its
 *   tree is being repaired. If it was a subscriber, it is then absent.
 * @property {Subscriber | null} subscriber Of its subscriptions to the topic, the one in the worst state.
 * @property {boolean} orphan It lives, is no root, and has no living parent.
 * @property {Branch | null} parent
 * @property {Branch[]} children
 * @property {number | null} missingAt
 */

/**
 * @typedef {object} Shape
 * @property {Map<string, Branch>} branches By their keys.
 * @property {Branch[]} tops Those without a parent.
 * @property {Branch[]} roots
 * @property {string[]} publishers
 */

/** A repair can fit between two surveys. The missing node stays for this long, so that it is seen. */
const LINGER_MS = 3000;

/** @returns {Shape} */
export function noShape() {
  return { branches: new Map(), tops: [], roots: [], publishers: [] };
}

/**
 * @param {TopicSurvey} survey
 * @param {Map<string, KnownNode>} nodes
 * @param {Shape} before Tells where a missing node used to hang.
 * @param {number} now
 * @returns {Shape}
 */
export function shapeOf({ trees, subscribers, subscribers_cut, publishers }, nodes, before, now) {
  const answers = (/** @type {string} */ id) => nodes.get(id)?.answers ?? false;
  const names = new Set(subscribers.length > 0 ? subscribers.map(({ tree }) => tree) : [trees[0]?.name ?? ""]);
  const all = [...names].sort().flatMap((name) => {
    const own = subscribers.filter(({ tree }) => tree === name);
    const entries = trees.find((tree) => tree.name === name)?.nodes.filter(({ id }) => answers(id)) ?? [];
    const earlier = [...before.branches.values()].filter(({ tree }) => tree === name);
    const tree = new TreeShape(name, own, earlier);
    tree.addLiving(subscribers_cut ? entries : onTheWay(entries, own));
    tree.addMissing(answers, now);
    tree.addAbsent();
    return tree.connect();
  });
  return {
    branches: new Map(all.map((branch) => [branch.key, branch])),
    tops: all.filter((branch) => branch.parent === null),
    roots: all.filter((branch) => branch.role === "root"),
    publishers: [...new Set(publishers)].sort(),
  };
}

/**
 * The roots, the subscribers' nodes and their ancestors.
 * @param {TreeEntry[]} entries
 * @param {Subscriber[]} subscribers
 */
function onTheWay(entries, subscribers) {
  const parents = new Map(entries.map(({ id, parent }) => [id, parent]));
  const wanted = new Set(subscribers.map(({ id }) => id));
  for (const id of wanted) wanted.add(parents.get(id) ?? id);
  return entries.filter(({ id, root }) => root || wanted.has(id));
}

/** The branches of one tree, while they are gathered. */
class TreeShape {
  #name;
  #subscribers;
  #earlier;
  /** @type {Map<string, {branch: Branch, parent: string | null}>} By the node's id. */
  #members = new Map();

  /**
   * @param {string} name
   * @param {Subscriber[]} subscribers The worst first.
   * @param {Branch[]} earlier
   */
  constructor(name, subscribers, earlier) {
    this.#name = name;
    this.#subscribers = new Map([...subscribers].reverse().map((subscriber) => [subscriber.id, subscriber]));
    this.#earlier = new Map(earlier.map((branch) => [branch.id, branch]));
  }

  /** @param {TreeEntry[]} entries */
  addLiving(entries) {
    for (const { id, root, parent } of entries) {
      this.#add(id, root ? "root" : this.#subscribers.has(id) ? "subscriber" : "relay", root ? null : parent);
    }
  }

  /**
   * @param {(id: string) => boolean} answers
   * @param {number} now
   */
  addMissing(answers, now) {
    const lingering = [...this.#earlier.values()].filter(
      ({ id, role, missingAt }) => role !== "absent" && !answers(id) && now - (missingAt ?? now) < LINGER_MS,
    );
    const parents = [...this.#members.values()].flatMap(({ parent }) => parent ?? []);
    for (const id of [...parents, ...lingering.map((branch) => branch.id)]) {
      const was = this.#earlier.get(id);
      this.#add(id, "missing", was?.parent?.id ?? null, was?.missingAt ?? now);
    }
  }

  /** Their places are lost, so they hang below the root. */
  addAbsent() {
    const root = [...this.#members.values()].find(({ branch }) => branch.role === "root");
    for (const { id, state } of this.#subscribers.values()) {
      if (state === "absent") this.#add(id, "absent", root?.branch.id ?? null);
    }
  }

  connect() {
    const ordered = [...this.#members.values()].sort((a, b) => (a.branch.id < b.branch.id ? -1 : 1));
    return ordered.map(({ branch, parent: id }) => {
      const parent = this.#members.get(id ?? "")?.branch;
      if (parent && !descendsFrom(parent, branch)) {
        branch.parent = parent;
        parent.children.push(branch);
      }
      const needsParent = branch.role === "subscriber" || branch.role === "relay";
      branch.orphan = needsParent && (branch.parent?.role ?? "missing") === "missing";
      return branch;
    });
  }

  /**
   * A node keeps the first role that it is given.
   * @param {string} id
   * @param {Branch["role"]} role
   * @param {string | null} parent
   * @param {number | null} missingAt
   */
  #add(id, role, parent, missingAt = null) {
    if (this.#members.has(id)) return;
    const [tree, subscriber] = [this.#name, this.#subscribers.get(id) ?? null];
    const key = `${id}-${encodeURIComponent(tree)}`;
    const branch = { key, tree, id, role, subscriber, orphan: false, parent: null, children: [], missingAt };
    this.#members.set(id, { branch, parent });
  }
}

/**
 * @param {Branch} branch
 * @param {Branch} ancestor
 */
function descendsFrom(branch, ancestor) {
  for (let at = /** @type {Branch | null} */ (branch); at; at = at.parent) if (at === ancestor) return true;
  return false;
}

/**
 * @param {Branch} branch
 * @returns {number}
 */
export function depthOf(branch) {
  return branch.parent ? depthOf(branch.parent) + 1 : 0;
}

/**
 * A node's branch in the first tree that has it.
 * @param {Shape} shape
 * @param {string | null} id
 */
export function branchOf(shape, id) {
  return [...shape.branches.values()].find((branch) => branch.id === id);
}

/**
 * @param {Branch} branch
 * @returns {SubscriberState}
 */
export function stateOf({ subscriber }) {
  return subscriber?.state ?? "ok";
}
