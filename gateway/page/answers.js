// The shapes of the gateway's answers. Only the type checker reads this file.

/**
 * @typedef {"published" | "delivered" | "duplicates" | "resends" | "replays" | "moves" | "gaps"
 *   | "complete" | "incomplete" | "no_subscribers" | "retained_bytes" | "cached_bytes" | "bytes_sent"
 *   | "bytes_received" | "connections"} Counter
 */

/**
 * @typedef {object} Report What one node says of itself.
 * @property {string} id
 * @property {string} name
 * @property {string | null} addr Null for a guest.
 * @property {string} version
 * @property {number} uptime_ms
 * @property {number} peers
 * @property {string[]} doomed
 * @property {Record<Counter, number>} counters
 * @property {number[]} receipt_latency Receipts at or below each bound, then all of them.
 */

/** @typedef {{id: string, root: boolean, parent: string | null}} TreeEntry */
/** @typedef {{name: string, nodes: TreeEntry[]}} Tree */
/** @typedef {"joined" | "doomed" | "pardoned" | "killed" | "left"} PeerChange */
/** @typedef {{seq: number, age_ms: number, type: PeerChange, peer: string, name: string | null}} PeerEvent */
/** @typedef {"ok" | "slow" | "stalled" | "absent"} SubscriberState */

/**
 * @typedef {object} Subscriber
 * @property {string} id
 * @property {string} name
 * @property {string} pattern
 * @property {string} tree
 * @property {string | null} queue
 * @property {number | null} behind
 * @property {SubscriberState} state
 * @property {number} [lag_ms]
 * @property {string} [client]
 * @property {boolean} [responder]
 */

/**
 * @typedef {object} TopicUsage
 * @property {string} topic
 * @property {number} publishers
 * @property {number} subscribers
 * @property {number} messages_per_s
 * @property {number} bytes_per_s
 * @property {number} [slow]
 * @property {number} [absent]
 */

/** @typedef {{pattern: string, subscribers: number}} PatternUsage */
/** @typedef {{topics: TopicUsage[], patterns: PatternUsage[], cut: boolean}} TopicList */

/**
 * @typedef {object} Cluster
 * @property {string} self
 * @property {boolean} cut_off
 * @property {Report[]} nodes
 * @property {{id: string, name: string | null, addr: string | null}[]} silent
 * @property {number[]} receipt_latency_bounds_ms
 * @property {{id: string, name: string | null, state: "alive" | "doomed", round_trip_ms: number | null}[]} links
 * @property {Tree[]} trees
 * @property {string[]} publishers
 * @property {Subscriber[]} subscribers Those in the worst state first.
 * @property {boolean} subscribers_cut
 * @property {PeerEvent[]} events
 */

/** @typedef {Pick<Cluster, "trees" | "publishers" | "subscribers" | "subscribers_cut">} TopicSurvey */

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

/** @typedef {{status: "complete" | "incomplete" | "no_subscribers", subscribers: number, reason?: {message: string}}} Receipt */

/**
 * @typedef {object} Message
 * @property {"message"} type
 * @property {string} topic
 * @property {string} publisher
 * @property {string} [subject]
 * @property {string} [target]
 * @property {string} [text]
 * @property {string} [base64]
 */

/** @typedef {{type: "gap", publisher: string | null, missed: number | null}} Gap */
/** @typedef {Message | Gap | {type: "detached"} | {type: "attached"}} SubscriptionEvent */
/** @typedef {SubscriptionEvent | {type: "not_evaluable", count: number}} StreamEvent */

/**
 * @typedef {object} Replica
 * @property {string} id
 * @property {string | null} name
 * @property {"leader" | "follower" | "learner" | "unreachable"} role
 * @property {number | null} behind
 * @property {boolean} [full]
 */

/** @typedef {{name: string, has_leader: boolean, replicas: Replica[]}} Store */
/** @typedef {{name: string, pending: number, parked: number, workers: number, filter: string | null}} Consumer */

/**
 * @typedef {object} StreamSummary
 * @property {string} name
 * @property {string} store
 * @property {number} messages
 * @property {number} bytes
 * @property {number} consumers
 * @property {number} pending
 * @property {number} parked
 */

/**
 * @typedef {object} StoredStream
 * @property {string} name
 * @property {string[]} patterns
 * @property {number} first
 * @property {number} last
 * @property {number | null} max_age_ms
 * @property {number | null} max_bytes
 * @property {boolean} latest
 * @property {Consumer[]} consumers
 * @property {number} consumer_count
 * @property {{from: string, to: string}[]} outages
 */

/**
 * @typedef {object} Overview
 * @property {number | null} age_ms
 * @property {Store[]} stores
 * @property {string[]} unlisted
 * @property {StreamSummary[]} streams
 * @property {number} stream_count
 * @property {StoredStream | null} chosen
 */

export {};
