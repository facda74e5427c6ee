// Makes a forest that can be drawn out of what the nodes say of a tree.
//
// The nodes answer at different moments, so during a repair their answers may hold no root, two
// roots, parents that are not listed, or a loop. The result never holds a loop.

/** @import { TreeEntry } from "./answers.js" */
/** @import { KnownNode } from "./known-nodes.js" */

/**
 * @typedef {object} Branch
 * @property {string} id
 * @property {"root" | "relay" | "subscriber" | "missing"} role
 * @property {number} subscriptions
 * @property {boolean} orphan It lives, is no root, and has no living parent.
 * @property {Branch | null} parent
 * @property {Branch[]} children
 * @property {number | null} missingAt
 */

/**
 * @typedef {object} Shape
 * @property {Map<string, Branch>} branches
 * @property {Branch[]} tops Those without a parent.
 * @property {string[]} roots
 * @property {string[]} publishers
 */

/** A repair can fit between two surveys. The missing node stays for this long, so that it is seen. */
const LINGER_MS = 3000;

/** @returns {Shape} */
export function noShape() {
  return { branches: new Map(), tops: [], roots: [], publishers: [] };
}

/**
 * @param {TreeEntry[]} entries
 * @param {string[]} publishers
 * @param {Map<string, KnownNode>} nodes
 * @param {Shape} before Tells where a missing node used to hang.
 * @param {number} now
 * @returns {Shape}
 */
export function shapeOf(entries, publishers, nodes, before, now) {
  /** @type {Map<string, Branch>} */
  const branches = new Map();
  /** @type {Map<string, string | null>} */
  const parents = new Map();
  const answers = (/** @type {string} */ id) => nodes.get(id)?.answers ?? false;

  const living = entries.filter(({ id }) => answers(id));
  for (const { id, root, parent, subscriptions } of living) {
    const role = root ? "root" : subscriptions > 0 ? "subscriber" : "relay";
    branches.set(id, { id, role, subscriptions, orphan: false, parent: null, children: [], missingAt: null });
    parents.set(id, root ? null : parent);
  }

  const lingering = [...before.branches.values()].filter(
    ({ id, missingAt }) => !answers(id) && now - (missingAt ?? now) < LINGER_MS,
  );
  for (const id of [...parents.values(), ...lingering.map((branch) => branch.id)]) {
    if (id === null || branches.has(id)) continue;
    const was = before.branches.get(id);
    const missingAt = was?.missingAt ?? now;
    branches.set(id, { id, role: "missing", subscriptions: 0, orphan: false, parent: null, children: [], missingAt });
    parents.set(id, was?.parent?.id ?? null);
  }

  const ordered = [...branches.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
  for (const branch of ordered) {
    const parent = branches.get(parents.get(branch.id) ?? "");
    if (parent && !descendsFrom(parent, branch)) {
      branch.parent = parent;
      parent.children.push(branch);
    }
    branch.orphan =
      branch.role !== "root" && branch.role !== "missing" && (branch.parent?.role ?? "missing") === "missing";
  }
  return {
    branches,
    tops: ordered.filter((branch) => branch.parent === null),
    roots: ordered.filter((branch) => branch.role === "root").map((branch) => branch.id),
    publishers: [...new Set(publishers)].sort(),
  };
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
