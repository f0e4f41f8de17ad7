/** Carries the journal calls of a worker's attempts to the keeper, and their answers back. */

import { type JournalAnswer, JournalCall } from "../generated/wakeline/v1/journal.js";
import type { CallKind, ToKeeper } from "../keeper/messages.js";

export type Request = Partial<Omit<JournalCall, "id" | "token">>;

interface Unanswered {
  resolve(answer: JournalAnswer): void;
  reject(error: Error): void;
}

function kindOf({ emit, watch }: Request = {}): CallKind {
  if (emit) return "emit";
  return watch && !watch.busy ? "wait" : "other";
}

export class Line {
  /** The attempts that have a Watch open, which must hear when the worker fills up or stops. */
  readonly watchers = new Set<{ review(): void }>();
  /** By the number of the lease, and then by the id of the call. */
  readonly #unanswered = new Map<number, Map<bigint, Unanswered>>();
  #serial = 0n;

  constructor(private readonly send: (message: ToKeeper) => void) {}

  /** Several parts make one call, which has one answer. */
  ask(lease: number, token: string, parts: Request[]): Promise<JournalAnswer> {
    return new Promise((resolve, reject) => {
      const id = ++this.#serial;
      const encoded = parts.map((part) =>
        JournalCall.encode({ id, token, name: "", afterFailure: 0, ...part }).finish(),
      );
      const calls = this.#unanswered.get(lease) ?? new Map();
      this.#unanswered.set(lease, calls.set(id, { resolve, reject }));
      this.send({ type: "call", id: lease, serial: id, parts: encoded, kind: kindOf(parts[0]) });
    });
  }

  hear(leases: number[], answers: JournalAnswer[]): void {
    for (const [index, answer] of answers.entries()) {
      const calls = this.#unanswered.get(leases[index] as number);
      calls?.get(answer.id)?.resolve(answer);
      calls?.delete(answer.id);
    }
  }

  /** Rejects the lease's unanswered calls. */
  hangUp(lease: number, why: () => Error): void {
    const calls = this.#unanswered.get(lease);
    this.#unanswered.delete(lease);
    if (!calls?.size) return;
    this.send({ type: "forget", serials: [...calls.keys()] });
    for (const { reject } of calls.values()) reject(why());
  }

  nudge(): void {
    for (const watcher of this.watchers) watcher.review();
  }
}
