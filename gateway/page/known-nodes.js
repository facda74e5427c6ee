// Every node that the page knows of, with one state each, and a short memory of those that went.

/** @import { Cluster, Report } from "./answers.js" */

import { shortId, visible } from "./format.js";

/** @typedef {"alive" | "silent" | "doomed" | "gone"} State */

/**
 * @typedef {object} KnownNode
 * @property {string} id
 * @property {State} state
 * @property {boolean} guest
 * @property {string | null} addr
 * @property {Report | null} report Its last answer, which may be old.
 * @property {boolean} answers Whether it answered the last survey.
 * @property {number} doomedBy How many nodes have doomed it.
 * @property {number} listedAt When a survey last named it.
 */

/** @type {Record<State, string>} */
export const STATE_NAMES = { alive: "alive", silent: "not answering", doomed: "doomed", gone: "gone" };

const GONE_FOR_MS = 15_000;

export class KnownNodes {
  /** @type {Map<string, KnownNode>} In the order of ids. */
  nodes = new Map();
  /** @type {Map<string, number>} */
  #crashedAt = new Map();
  /** @type {Map<string, string>} */
  #names = new Map();

  /**
   * @param {Cluster} cluster
   * @param {number} now
   */
  update(cluster, now) {
    for (const [id, at] of this.#crashedAt) if (now - at > GONE_FOR_MS) this.#crashedAt.delete(id);

    /** @type {Map<string, number>} */
    const dooms = new Map();
    for (const id of cluster.nodes.flatMap((node) => node.doomed)) dooms.set(id, (dooms.get(id) ?? 0) + 1);
    for (const { id, state } of cluster.links) if (state === "doomed" && !dooms.has(id)) dooms.set(id, 1);
    const reports = new Map(cluster.nodes.map((node) => [node.id, node]));
    const silent = new Map(cluster.silent.map((node) => [node.id, node]));

    const ids = new Set([...reports.keys(), ...silent.keys(), ...dooms.keys(), ...this.nodes.keys()]);
    /** @type {Map<string, KnownNode>} */
    const nodes = new Map();
    for (const id of [...ids].sort()) {
      const before = this.nodes.get(id);
      const report = reports.get(id);
      const entry = report ?? silent.get(id);
      const listed = entry !== undefined || dooms.has(id);
      const listedAt = listed || !before ? now : before.listedAt;
      if (now - listedAt > GONE_FOR_MS) continue;
      const answers = report !== undefined && !this.#crashedAt.has(id);
      const addr = report ? report.addr : (entry?.addr ?? before?.addr ?? null);
      nodes.set(id, {
        id,
        state: dooms.has(id) ? "doomed" : answers ? "alive" : listed ? "silent" : "gone",
        guest: entry ? addr === null : (before?.guest ?? false),
        addr,
        report: report ?? before?.report ?? null,
        answers,
        doomedBy: dooms.get(id) ?? 0,
        listedAt,
      });
    }
    this.nodes = nodes;

    const remembered = [...this.#names].filter(([id]) => nodes.has(id));
    const named = [...cluster.subscribers, ...cluster.links, ...cluster.silent, ...cluster.nodes];
    this.#names = new Map(remembered);
    for (const { id, name } of named) if (name !== null) this.#names.set(id, name);
  }

  /**
   * Its name, fit to show, or else the start of its id.
   * @param {string} id
   */
  nameOf(id) {
    return visible(this.#names.get(id) ?? shortId(id), 128);
  }

  /**
   * Shows a crash that the visitor caused at once. Surveys made before it still list the node.
   * @param {string} id
   * @param {number} now
   */
  markCrashed(id, now) {
    this.#crashedAt.set(id, now);
    const node = this.nodes.get(id);
    if (node?.state === "alive") this.nodes.set(id, { ...node, state: "silent", answers: false });
  }
}
