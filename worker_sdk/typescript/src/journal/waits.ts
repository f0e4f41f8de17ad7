/** Holds up the calls whose entries are waiting, keeps one Watch open for them, and suspends. */

import type { Journal } from "./journal.js";

interface Watch {
  busy: boolean;
  workerFull: boolean;
  suspend: boolean;
}

export class Waits {
  readonly #held = new Map<number, { resolve(): void; reject(error: Error): void }>();
  /** The latest, unless the entries have changed since. */
  #watch: Watch | undefined;
  #reviewing = false;

  constructor(private readonly journal: Journal) {}

  /** Resolves when the entry can go on. */
  hold(position: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.journal.checkGoing();
      this.#held.set(position, { resolve, reject });
      this.#watch = undefined;
      this.journal.shift.line.watchers.add(this);
      this.review();
    });
  }

  interrupt(why: () => Error): void {
    for (const { reject } of this.#held.values()) reject(why());
    this.#held.clear();
    this.journal.shift.line.watchers.delete(this);
  }

  /** After the microtasks, in which a call that has just returned may be followed by another. */
  review(): void {
    if (this.#reviewing || !this.#held.size) return;
    this.#reviewing = true;
    setImmediate(() => {
      this.#reviewing = false;
      if (this.#held.size) this.#decide();
    });
  }

  #decide(): void {
    const { journal } = this;
    const busy = journal.pending > this.#held.size;
    const workerFull = journal.shift.isFull();
    const open = this.#watch;
    if (!busy && (open?.suspend || journal.shift.stopping.aborted)) {
      journal.suspend([...this.#held.keys()]);
    } else if (open?.busy !== busy || (workerFull && !open.workerFull)) {
      this.#watch = { busy, workerFull, suspend: false };
      // Whatever makes it fail has interrupted the calls too.
      this.#keep(this.#watch).catch(() => {});
    }
  }

  async #keep(watch: Watch): Promise<void> {
    const { busy, workerFull } = watch;
    const entries = [...this.#held.keys()];
    const { ready, suspend } = await this.journal.ask({ watch: { entries, busy, workerFull } });
    watch.suspend = suspend;
    if (this.#watch === watch && !suspend) this.#watch = undefined;
    for (const position of ready) {
      this.#held.get(position)?.resolve();
      if (this.#held.delete(position)) this.#watch = undefined;
    }
    this.review();
  }
}
