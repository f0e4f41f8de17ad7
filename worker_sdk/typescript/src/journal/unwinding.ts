/**
 * Makes an error that unwinds a handler safe in a language where `catch` catches everything, and
 * where a rejection that nobody awaits ends the process.
 */

const ROUNDS = 100;
const excused = new WeakSet<object>();

/**
 * Keeps this error from ending the process. A handler may start two `async` functions and await
 * them in turn. Both are then unwound, and nothing ever awaits the second.
 */
export function excuse<Thrown extends Error>(error: Thrown): Thrown {
  excused.add(error);
  listen();
  return error;
}

function listen(): void {
  if (!process.listeners("unhandledRejection").includes(overlook))
    process.on("unhandledRejection", overlook);
}

function overlook(reason: unknown): void {
  if (excused.has(reason as object) || process.listenerCount("unhandledRejection") > 1) return;
  // Any other rejection gets whatever Node would have done without this listener.
  process.off("unhandledRejection", overlook);
  void Promise.reject(reason);
  setImmediate(listen);
}

/**
 * Refuses a handler's calls. One that catches each refusal and calls again would never let the event
 * loop turn, nor its attempt end. So each round waits a turn, and the last is never answered.
 */
export class Refusals {
  #round: Promise<void> | undefined;
  #rounds = 0;

  constructor(private readonly abandon: (error: unknown) => void) {}

  async refuse(error: unknown): Promise<never> {
    this.#round ??= new Promise((resolve) => {
      setImmediate(() => {
        if (++this.#rounds > ROUNDS) return this.abandon(error);
        this.#round = undefined;
        resolve();
      });
    });
    await this.#round;
    throw error;
  }

  /** A call was accepted, so the handler is getting somewhere. */
  forgive(): void {
    this.#rounds = 0;
  }
}
