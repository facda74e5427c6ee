// Who is doing what in a space, from its recent calls. Whatever their rate, it holds a bounded number of
// clients, of samples and of flights.

/** @typedef {typeof OPERATIONS[number]} Operation */
/** @typedef {{user: string | null, node: string, operation: Operation, count: number, tuple: string}} Call */
/** @typedef {{key: string, user: string, node: string, seenAt: number}} Client */
/** @typedef {{seat: number, operation: Operation, startsAt: number, label: string}} Flight */

export const OPERATIONS = /** @type {const} */ (["write", "update", "read", "take", "delete"]);
/** The last is shared by the clients that find no other. */
export const SEATS = 12;
export const FLIGHT_MS = 1400;
export const MAX_FLIGHTS = 400;
const FLIGHTS_A_SECOND = 160;
/** With more in the air, labels would cover each other. */
const MAX_LABELLED = 8;
const WINDOW_MS = 3000;
const SEATED_MS = 15_000;

export class Traffic {
  /** @type {(Client | null)[]} */
  seats = Array(SEATS).fill(null);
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
    this.seats = this.seats.map((client) => (client && now - client.seenAt < SEATED_MS ? client : null));
    this.flights = this.flights.filter((flight) => now < flight.startsAt + FLIGHT_MS);

    // They leave over as long as they took to gather, so that polling does not show as a pulse.
    const spreadMs = Math.min(spanMs, 500);
    const share = (FLIGHTS_A_SECOND * spreadMs) / 1000 / calls.length;
    const isSparse = this.flights.length + calls.length <= MAX_LABELLED;
    const lanes = new Map();
    calls.forEach((call, index) => {
      const { operation } = call;
      const seat = this.#seat(call, now);
      const earlier = lanes.get(`${seat} ${operation}`) ?? 0;
      lanes.set(`${seat} ${operation}`, earlier + 1);
      // A rare call is not lost among the many of a busy client.
      if ((earlier === 0 || Math.random() < share) && this.flights.length < MAX_FLIGHTS) {
        const startsAt = now + (spreadMs * (index + Math.random())) / calls.length;
        this.flights.push({ seat, operation, startsAt, label: isSparse ? call.tuple : "" });
      }
    });
    this.#samples = [...this.#samples.filter((sample) => now - sample.at < WINDOW_MS), { at: now, spanMs, lanes }];
  }

  /**
   * Calls a second, of one seat or of all.
   * @param {Operation} operation
   * @param {number} [seat]
   * @returns {number}
   */
  rate(operation, seat) {
    if (seat === undefined) return this.seats.reduce((sum, _, seat) => sum + this.rate(operation, seat), 0);
    const calls = this.#samples.reduce((sum, { lanes }) => sum + (lanes.get(`${seat} ${operation}`) ?? 0), 0);
    const spanMs = this.#samples.reduce((sum, sample) => sum + sample.spanMs, 0);
    return (1000 * calls) / Math.max(spanMs, 1000);
  }

  /**
   * @param {Call} call
   * @param {number} now
   */
  #seat({ user, node }, now) {
    const key = `${node} ${user ?? ""}`;
    const own = this.seats.slice(0, -1);
    let seat = own.findIndex((client) => client?.key === key);
    if (seat < 0) seat = own.indexOf(null);
    if (seat < 0) seat = own.findIndex((client) => client && now - client.seenAt > WINDOW_MS);
    const client = seat < 0 ? { key: "", user: "others", node: "" } : { key, user: user ?? "", node };
    if (seat < 0) seat = SEATS - 1;
    this.seats[seat] = { ...client, seenAt: now };
    return seat;
  }
}
