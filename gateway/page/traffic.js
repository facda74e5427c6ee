// Who is doing what in a space, from its recent calls. Whatever their rate, it holds a bounded number of
// clients, of samples and of flights.

/** @typedef {typeof OPERATIONS[number]} Operation */
/** @typedef {{user: string | null, node: string, operation: Operation, count: number, tuple: string}} Call */
/** @typedef {{key: string, user: string, node: string, seenAt: number}} Client */
/** @typedef {{slot: number, operation: Operation, startsAt: number, label: string}} Flight */

export const OPERATIONS = /** @type {const} */ (["write", "update", "read", "take", "delete"]);
/** The last slot is shared by the clients that find no free one. */
export const SLOTS = 12;
export const FLIGHT_MS = 1400;
export const MAX_FLIGHTS = 400;
const FLIGHTS_A_SECOND = 160;
/** With more in the air, labels would cover each other. */
const MAX_LABELLED = 8;
const WINDOW_MS = 3000;
const SLOT_EXPIRY_MS = 15_000;

export class Traffic {
  /** @type {(Client | null)[]} */
  slots = Array(SLOTS).fill(null);
  /** @type {Flight[]} */
  flights = [];
  /** @type {{at: number, spanMs: number, lanes: Map<string, number>}[]} */
  #samples = [];
  #last;

  /** @param {number} now */
  constructor(now) {
    this.#last = now;
  }

  /**
   * @param {Call[]} calls Those since the last time.
   * @param {number} now
   */
  add(calls, now) {
    const spanMs = Math.max(now - this.#last, 1);
    this.#last = now;
    this.slots = this.slots.map((client) => (client && now - client.seenAt < SLOT_EXPIRY_MS ? client : null));
    this.flights = this.flights.filter((flight) => now < flight.startsAt + FLIGHT_MS);

    // They leave over as long as they took to gather, so that polling does not show as a pulse.
    const spreadMs = Math.min(spanMs, 500);
    const share = (FLIGHTS_A_SECOND * spreadMs) / 1000 / calls.length;
    const isSparse = this.flights.length + calls.length <= MAX_LABELLED;
    const lanes = new Map();
    calls.forEach((call, index) => {
      const { operation } = call;
      const slot = this.#slot(call, now);
      const earlier = lanes.get(`${slot} ${operation}`) ?? 0;
      lanes.set(`${slot} ${operation}`, earlier + 1);
      // A rare call is not lost among the many of a busy client.
      if ((earlier === 0 || Math.random() < share) && this.flights.length < MAX_FLIGHTS) {
        const startsAt = now + (spreadMs * (index + Math.random())) / calls.length;
        this.flights.push({ slot, operation, startsAt, label: isSparse ? call.tuple : "" });
      }
    });
    this.#samples = [...this.#samples.filter((sample) => now - sample.at < WINDOW_MS), { at: now, spanMs, lanes }];
  }

  /**
   * Calls a second, of one slot or of all.
   * @param {Operation} operation
   * @param {number} [slot]
   * @returns {number}
   */
  rate(operation, slot) {
    if (slot === undefined) return this.slots.reduce((sum, _, slot) => sum + this.rate(operation, slot), 0);
    const calls = this.#samples.reduce((sum, { lanes }) => sum + (lanes.get(`${slot} ${operation}`) ?? 0), 0);
    const spanMs = this.#samples.reduce((sum, sample) => sum + sample.spanMs, 0);
    return (1000 * calls) / Math.max(spanMs, 1000);
  }

  /**
   * @param {Call} call
   * @param {number} now
   */
  #slot({ user, node }, now) {
    const key = `${node} ${user ?? ""}`;
    const own = this.slots.slice(0, -1);
    let slot = own.findIndex((client) => client?.key === key);
    if (slot < 0) slot = own.indexOf(null);
    if (slot < 0) slot = own.findIndex((client) => client && now - client.seenAt > WINDOW_MS);
    const client = slot < 0 ? { key: "", user: "others", node: "" } : { key, user: user ?? "", node };
    if (slot < 0) slot = SLOTS - 1;
    this.slots[slot] = { ...client, seenAt: now };
    return slot;
  }
}
