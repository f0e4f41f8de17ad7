/**
 * Notices that a client's broker has frozen, even behind a proxy that answers pings.
 *
 * A call that takes long proves nothing, since the broker may be busy or pushing back. So while
 * calls wait, the lookout sends health checks over their channel. If one goes unanswered it dials
 * anew, and ends the calls only once another connection has answered what theirs still has not.
 */

import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@grpc/grpc-js";

const TICK_MS = 500;
const OVERDUE_MS = 1_000;
/** Between checks, and for the answer to one, as with the channel's pings. */
const CHECK_MS = 5_000;
/** A check queues behind the requests that are still being sent. */
const SLOW_BYTES_PER_MS = 100;
/** A broker that has just woken up answers both connections, in either order. */
const LEAD_MS = 250;
/** A `HealthCheckResponse` with the status `SERVING`. */
const SERVING = Buffer.from([8, 1]);

/** Opens a channel to the nth address after this one, and gives what makes the client use it. */
export type Dial = (nth: number) => { channel: Client; adopt(): void };

interface Watch {
  overdueAt: number;
  bytes: number;
  cancel(): void;
}

export class Lookout {
  hasLeft = false;
  readonly #watches = new Set<Watch>();
  #running = false;

  constructor(
    private readonly channel: Client,
    private readonly dial: Dial,
  ) {}

  /** Watches a call until the returned function is called. */
  watch(cancel: () => void, bytes: number, graceMs: number): () => void {
    const watch = { overdueAt: performance.now() + OVERDUE_MS + graceMs, bytes, cancel };
    this.#watches.add(watch);
    if (!this.#running) void this.#run();
    return () => this.#watches.delete(watch);
  }

  get #anyOverdue(): boolean {
    const now = performance.now();
    return [...this.#watches].some(({ overdueAt }) => now > overdueAt);
  }

  async #run(): Promise<void> {
    this.#running = true;
    let checkedAt = -Infinity;
    while (this.#watches.size) {
      await pause(TICK_MS);
      if (!this.#anyOverdue || performance.now() < checkedAt + CHECK_MS) continue;
      await this.#check().catch(() => {}); // The channel was closed meanwhile.
      checkedAt = performance.now();
    }
    this.#running = false;
  }

  async #check(): Promise<void> {
    const check = checkHealth(this.channel, Infinity);
    const answered = (ms: number) => Promise.race([check.serving.then(() => true), pause(ms)]);
    try {
      if (!(await answered(CHECK_MS))) await this.#lookElsewhere(answered);
    } finally {
      check.cancel();
    }
  }

  async #lookElsewhere(answered: (ms: number) => Promise<boolean>): Promise<void> {
    let pauseMs = [...this.#watches].reduce((sum, { bytes }) => sum + bytes, 0) / SLOW_BYTES_PER_MS;
    for (let nth = 1; !(await answered(pauseMs)) && this.#anyOverdue; nth++) {
      const ms = Math.min(TICK_MS * (1 + Math.floor(nth / 4)), CHECK_MS);
      const deadline = performance.now() + ms;
      const { channel, adopt } = this.dial(nth);
      if ((await checkHealth(channel, ms).serving) && !(await answered(LEAD_MS))) {
        // A proxy that deals calls out in turn would give the next to the frozen broker again,
        // every time.
        if (Math.random() < 0.5) await checkHealth(channel, LEAD_MS).serving;
        this.hasLeft = true;
        adopt();
        for (const { cancel } of this.#watches) cancel();
        return;
      }
      channel.close();
      pauseMs = Math.max(deadline - performance.now(), 0);
    }
  }
}

/** Does not keep the process alive. */
function pause(ms: number): Promise<false> {
  return sleep(ms, false, { ref: false });
}

function checkHealth(channel: Client, ms: number): { serving: Promise<boolean>; cancel(): void } {
  let settle: (serving: boolean) => void;
  const serving = new Promise<boolean>((resolve) => {
    settle = resolve;
  });
  const asIs = (bytes: Buffer) => bytes;
  const call = channel.makeUnaryRequest(
    "/grpc.health.v1.Health/Check",
    asIs,
    asIs,
    Buffer.alloc(0),
    { deadline: Date.now() + ms },
    (_, answer) => settle(answer?.equals(SERVING) ?? false),
  );
  return { serving, cancel: () => call.cancel() };
}
