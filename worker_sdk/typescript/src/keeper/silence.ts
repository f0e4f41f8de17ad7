/**
 * How long a stream may carry nothing before its broker counts as frozen.
 *
 * Pings cannot tell, since a proxy answers them itself. But a broker sends a stream's headers at
 * once, and then a message at least every 10 s, however slow its store is.
 */

export const SILENCE_MS = 12_000;
const OPENING_MS = 6_000;
const HASTY_MS = 500;
/** Each stream's silence counts, and a worker has three or more. */
const HASTY_TRIES = 16;
const WARY_MS = 30_000;

/**
 * A proxy may well send the next try to the same frozen broker. So after a silence the tries are
 * hasty, and many fit into what is left of a lease. They slow down, in case the link is slow.
 */
export class Silences {
  #latest = -Infinity;
  #count = 0;

  note(): void {
    this.#count = this.#recent ? this.#count + 1 : 0;
    this.#latest = performance.now();
  }

  /** How long to wait for a new stream's headers. */
  get openingMs(): number {
    if (!this.#recent) return OPENING_MS;
    return Math.min(HASTY_MS * (1 + Math.floor(this.#count / HASTY_TRIES)), OPENING_MS);
  }

  get #recent(): boolean {
    return performance.now() - this.#latest < WARY_MS;
  }
}
