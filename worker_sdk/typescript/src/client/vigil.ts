/**
 * Lets many callers that wait long for results share their calls to the broker.
 *
 * It is only a short cut: a caller rests here between its own long polls, which alone give results
 * and errors.
 */

import { EventEmitter, once } from "node:events";
import type { Connection } from "../connection.js";
import { JobServiceDefinition } from "../generated/wakeline/v1/job.js";

const FEWEST = 16;
const MOST = 100;
const WATCH_SECONDS = 17;
// A job that ends soon after its wait began would only cut a watch short.
const SETTLING_MS = 5_000;

interface Watch {
  seats: Set<Seat>;
  events: EventEmitter;
  deserted: AbortController;
}

const unwatchedOf = new WeakMap<Connection, Set<Seat>>();

/** One caller's place. */
export class Seat {
  readonly #connection: Connection;
  readonly #id: string;
  readonly #unwatched: Set<Seat>;
  readonly #settledAt = performance.now() + SETTLING_MS;
  #watch: Watch | undefined;
  #mustAsk = false;

  constructor(connection: Connection, id: string) {
    this.#connection = connection;
    this.#id = id;
    this.#unwatched = (unwatchedOf.get(connection) ?? new Set()).add(this);
    unwatchedOf.set(connection, this.#unwatched);
  }

  leave(): void {
    this.#unwatched.delete(this);
    this.#watch?.seats.delete(this);
    if (this.#watch?.seats.size === 0) this.#watch.deserted.abort();
  }

  /** Resolves when the caller should ask for itself, or its signal has aborted. */
  async rest(signal: AbortSignal | undefined): Promise<void> {
    while (!this.#mustAsk && !signal?.aborted) {
      const watch = this.#watch ?? this.#gather();
      if (!watch) return;
      await once(watch.events, "over", { signal }).catch(() => {});
    }
    this.#mustAsk = false;
  }

  /** Starts a watch for this caller and others, if there are enough of them. */
  #gather(): Watch | undefined {
    const [seats, now] = [new Set<Seat>([this]), performance.now()];
    for (const seat of this.#unwatched.add(this)) {
      if (seat.#settledAt <= now && seats.add(seat).size === MOST) break;
    }
    if (seats.size < FEWEST) return undefined;
    const events = new EventEmitter().setMaxListeners(MOST);
    const watch = { seats, events, deserted: new AbortController() };
    for (const seat of seats) {
      seat.#watch = watch;
      this.#unwatched.delete(seat);
    }
    void this.#keep(watch);
    return watch;
  }

  async #keep({ seats, events, deserted }: Watch): Promise<void> {
    const ids = [...seats].map((seat) => seat.#id);
    const { endedIds } = await this.#connection
      .call(
        JobServiceDefinition.methods.watchJobs,
        { ids, waitSeconds: WATCH_SECONDS },
        { signal: deserted.signal, patienceMs: 0 },
      )
      .catch(() => ({ endedIds: ids }));
    for (const seat of seats) {
      seat.#watch = undefined;
      seat.#mustAsk ||= endedIds.includes(seat.#id);
      if (!seat.#mustAsk) this.#unwatched.add(seat);
    }
    events.emit("over");
  }
}
