// The shapes of the gateway's answers. Only the type checker reads this file.

/**
 * @typedef {"published" | "delivered" | "duplicates" | "resends" | "replays" | "moves" | "gaps"
 *   | "complete" | "incomplete" | "no_subscribers" | "retained_bytes" | "cached_bytes" | "bytes_sent"
 *   | "bytes_received" | "connections"} Counter
 */

/**
 * @typedef {object} Report What one node says of itself.
 * @property {string} id
 * @property {string | null} addr Null for a guest.
 * @property {string} version
 * @property {number} uptime_ms
 * @property {number} peers
 * @property {string[]} doomed
 * @property {Record<Counter, number>} counters
 * @property {number[]} receipt_latency Receipts at or below each bound, then all of them.
 */

/** @typedef {{id: string, root: boolean, parent: string | null, subscriptions: number}} TreeEntry */
/** @typedef {{name: string, nodes: TreeEntry[]}} Tree */
/** @typedef {"joined" | "doomed" | "pardoned" | "killed" | "left"} PeerChange */
/** @typedef {{seq: number, age_ms: number, type: PeerChange, peer: string}} PeerEvent */

/**
 * @typedef {object} Cluster
 * @property {string} self
 * @property {Report[]} nodes
 * @property {{id: string, addr: string | null}[]} silent
 * @property {number[]} receipt_latency_bounds_ms
 * @property {{id: string, state: "alive" | "doomed", round_trip_ms: number | null}[]} links
 * @property {Tree[]} trees
 * @property {string[]} publishers
 * @property {PeerEvent[]} events
 */

/**
 * @typedef {object} Demo
 * @property {string} topic
 * @property {string[]} crashable
 * @property {number} published
 * @property {number} delivered
 * @property {number} behind
 * @property {number} lost
 * @property {number} duplicates
 * @property {number} out_of_order
 * @property {number} crashes
 */

/** @typedef {{status: "complete" | "incomplete" | "no_subscribers", subscribers: number}} Receipt */

/**
 * @typedef {object} Message
 * @property {"message"} type
 * @property {string} topic
 * @property {string} publisher
 * @property {Record<string, unknown>} [headers]
 * @property {string} [text]
 * @property {string} [base64]
 */

/** @typedef {{type: "gap", publisher: string | null, missed: number | null}} Gap */
/** @typedef {Message | Gap | {type: "detached"} | {type: "attached"}} StreamEvent */

export {};
