/** An attempt's timeout, which stands still while its handler only waits for its journal. */
export class Countdown {
  #leftMs: number;
  #startedAt = 0;
  #pauses = 1;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    ms: number,
    private readonly expire: () => void,
  ) {
    this.#leftMs = ms;
    this.resume();
  }

  /** It runs again once each pause has had its `resume`. */
  pause(): void {
    if (this.#pauses++) return;
    clearTimeout(this.#timer);
    this.#leftMs -= performance.now() - this.#startedAt;
  }

  resume(): void {
    if (--this.#pauses) return;
    this.#startedAt = performance.now();
    this.#timer = setTimeout(this.expire, Math.max(this.#leftMs, 1));
  }
}
