/**
 * Lets many callers that wait for results share their calls to the broker.
 *
 * Waits that begin in the same tick share a watch from the start. Others join one once they have
 * lasted. A call that brings nothing ends its watch, so that small ones merge.
 *
 * A watch gives only endings. For anything else, such as an error, a caller asks for itself.
 */

import type { Connection } from "../connection.js";
import {
  JobServiceDefinition,
  type WatchJobsResponse_Ended,
} from "../generated/wakeline/v1/job.js";

const FEWEST_AT_ONCE = 4;
const FEWEST = 16;
const MOST = 250;
const WATCH_SECONDS = 17;
// A job that ends soon after its wait began would only cut a watch short.
const SETTLING_MS = 5_000;

interface Watch {
  waiters: Set<Waiter>;
  deserted: AbortController;
}

interface Group {
  unwatched: Set<Waiter>;
  beginning: Set<Waiter>;
}

const groups = new WeakMap<Connection, Group>();

/** One caller's place. */
export class Waiter {
  ending: WatchJobsResponse_Ended | undefined;
  readonly #connection: Connection;
  readonly #id: string;
  readonly #group: Group;
  readonly #settledAt = performance.now() + SETTLING_MS;
  #watch: Watch | undefined;
  #mustAsk = false;
  #wake = () => {};

  constructor(connection: Connection, id: string) {
    this.#connection = connection;
    this.#id = id;
    this.#group = groups.get(connection) ?? { unwatched: new Set(), beginning: new Set() };
    groups.set(connection, this.#group);
    this.#group.unwatched.add(this);
  }

  leave(): void {
    this.#release(true);
    this.#group.unwatched.delete(this);
  }

  /** Rests with the waits that begin with it, if there are enough of them. */
  async begin(signal: AbortSignal | undefined): Promise<void> {
    const { beginning } = this.#group;
    beginning.add(this);
    await Promise.resolve();
    if (this.#watch ?? this.#gather(beginning, Infinity, FEWEST_AT_ONCE)) await this.rest(signal);
    else beginning.delete(this);
  }

  /** Resolves with an ending, when the caller should ask for itself, or once its signal aborts. */
  async rest(signal: AbortSignal | undefined): Promise<void> {
    const stopListening = signal && onAbort(signal, () => this.#wake());
    while (!this.#mustAsk && !signal?.aborted) {
      if (!(this.#watch ?? this.#gather(this.#group.unwatched, performance.now(), FEWEST))) break;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    stopListening?.();
    this.#mustAsk = false;
  }

  /** Starts a watch for this caller and others, if there are enough of them. */
  #gather(free: Set<Waiter>, settledBy: number, fewest: number): Watch | undefined {
    const waiters = new Set<Waiter>([this]);
    for (const waiter of free) {
      if (waiter.#settledAt <= settledBy && waiters.add(waiter).size === MOST) break;
    }
    if (waiters.size < fewest) return undefined;
    const watch = { waiters, deserted: new AbortController() };
    for (const waiter of waiters) {
      waiter.#watch = watch;
      this.#group.unwatched.delete(waiter);
      this.#group.beginning.delete(waiter);
    }
    void this.#keep(watch);
    return watch;
  }

  async #keep({ waiters, deserted }: Watch): Promise<void> {
    while (waiters.size) {
      const asked = [...waiters];
      const { ended, absent } = await this.#connection
        .call(
          JobServiceDefinition.methods.watchJobs,
          { ids: asked.map((waiter) => waiter.#id), waitSeconds: WATCH_SECONDS },
          { signal: deserted.signal, patienceMs: 0 },
        )
        .catch(() => ({ ended: [], absent: [...asked.keys()] }));
      for (const ending of ended) (asked[ending.index] as Waiter).ending = ending;
      const answered = [...ended.map(({ index }) => index), ...absent];
      for (const index of answered) (asked[index] as Waiter).#release(true);
      if (!answered.length) for (const waiter of asked) waiter.#release(false);
    }
  }

  #release(mustAsk: boolean): void {
    const watch = this.#watch;
    if (!watch) return;
    this.#watch = undefined;
    this.#mustAsk = mustAsk;
    if (!mustAsk) this.#group.unwatched.add(this);
    watch.waiters.delete(this);
    if (!watch.waiters.size) watch.deserted.abort();
    this.#wake();
  }
}

const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

/** One signal may serve thousands of waits, and Node takes quadratic time over its listeners. */
function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersOf.get(signal) ?? new Set();
  if (!listenersOf.has(signal)) {
    listenersOf.set(signal, listeners);
    signal.addEventListener("abort", () => {
      for (const each of listeners) each();
    });
  }
  listeners.add(listener);
  return () => listeners.delete(listener);
}
