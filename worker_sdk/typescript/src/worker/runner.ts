/** Runs handlers for the keeper's leases, and tells it how they ended. */

import { decode, encode, needsOf } from "../codec.js";
import { conform, type JobDefinition } from "../definition.js";
import { MissingCodec, Undecodable } from "../errors.js";
import type { Content } from "../generated/wakeline/v1/types.js";
import { ClaimResponse, type Lease, OutcomeKind } from "../generated/wakeline/v1/worker.js";
import { Line } from "../journal/line.js";
import type { Ending } from "../keeper/messages.js";
import { MAX_CONTENT_BYTES } from "../limits.js";
import { failureOf } from "../model.js";
import { traceAttempt } from "../tracing.js";
import { Attempt, type Shift } from "./attempt.js";
import { checkRan } from "./generators.js";
import type { Handler } from "./job.js";

export interface Registration {
  job: JobDefinition<unknown, unknown>;
  handler: Handler<unknown, unknown>;
}

export class Runner {
  readonly shift: Shift;
  readonly attempts = new Map<number, Attempt>();
  #checkpoints = new Map<string, Uint8Array>();
  #warned = new Set<string>();
  #ids: number[] = [];
  #endings: Ending[] = [];

  constructor(
    shift: Omit<Shift, "line" | "isFull" | "abandon">,
    private readonly handlers: ReadonlyMap<string, Registration>,
    concurrency: number,
  ) {
    const line = new Line(shift.send);
    this.shift = {
      ...shift,
      line,
      isFull: () => this.attempts.size >= concurrency,
      abandon: (id, error) => void this.#abandon(id, error),
    };
    shift.stopping.addEventListener("abort", () => line.nudge());
  }

  start(firstId: number, response: Uint8Array): void {
    const { leases, checkpoints } = ClaimResponse.decode(response);
    // A checkpoint comes with its lease, or in the message before it.
    const saved = this.#checkpoints;
    for (const { token, data } of checkpoints) saved.set(token, data);
    let id = firstId;
    for (const lease of leases) {
      const checkpoint = saved.size ? saved.get(lease.token) : undefined;
      if (checkpoint) saved.delete(lease.token);
      this.#launch(id++, lease, checkpoint);
    }
    if (this.shift.isFull()) this.shift.line.nudge();
  }

  #launch(id: number, lease: Lease, checkpoint: Uint8Array | undefined): void {
    const attempt = new Attempt(this.shift, id, lease, checkpoint);
    this.attempts.set(id, attempt);
    void traceAttempt(lease, () => this.#run(lease, attempt)).then((ending) =>
      this.#end(id, attempt, ending),
    );
  }

  #end(id: number, attempt: Attempt, ending: Ending): void {
    if (!this.attempts.delete(id)) return;
    attempt.close();
    // After the microtasks, so that handlers which end together share one message.
    if (this.#ids.push(id) === 1) process.nextTick(() => this.#flush());
    this.#endings.push(ending);
    if (ending?.needs?.length) this.#warnOfUnread(attempt.name, ending.needs);
    else if (ending?.failure && !attempt.stopped) {
      const { traceback, message } = ending.failure;
      this.shift.warn(
        `job ${attempt.name} ${attempt.id} failed on attempt ${attempt.attempt}: ${traceback || message}`,
      );
    }
  }

  async #abandon(id: number, error: unknown): Promise<void> {
    const attempt = this.attempts.get(id);
    if (!attempt) return;
    this.shift.warn(
      `job ${attempt.name} ${attempt.id} was left in a loop that catches what its journal calls throw; throw a Stopped again`,
    );
    this.#end(id, attempt, await attempt.threw(error));
  }

  /** Once for each kind, since there may be a whole backlog of them. */
  #warnOfUnread(name: string, needs: string[]): void {
    const message = `handing back each job ${name} that needs a reader of ${needs.join(" with ")}`;
    if (!this.#warned.has(message)) this.shift.warn(`${message}, with no retry spent`);
    this.#warned.add(message);
  }

  /** Never rejects. */
  async #run(lease: Lease, attempt: Attempt): Promise<Ending> {
    let payload: unknown;
    try {
      payload = decode({
        data: lease.payload,
        contentType: lease.contentType,
        encoding: lease.encoding,
      });
    } catch (error) {
      return {
        kind: error instanceof Undecodable ? OutcomeKind.UNDECODABLE : OutcomeKind.FAILED,
        failure: failureOf(error),
        needs: error instanceof MissingCodec ? needsOf(lease) : [],
      };
    }
    try {
      // The broker sends only the names that were declared.
      const { job, handler } = this.handlers.get(lease.name) as Registration;
      if (lease.hasJournal) await attempt.journal.read();
      const output = await handler(
        conform(job.input, payload === undefined ? {} : payload),
        attempt,
      );
      return attempt.finish(output === undefined ? undefined : this.#success(output));
    } catch (error) {
      return attempt.threw(error);
    }
  }

  #success(output: unknown): Ending {
    let content: Content;
    try {
      checkRan(output);
      content = encode(output, this.shift.compressor);
    } catch (error) {
      // The handler has finished, and a retry would do its work again.
      return {
        kind: OutcomeKind.ABORTED,
        failure: { ...failureOf(error), type: "OutputMismatch" },
      };
    }
    const { data, encoding } = content;
    return data.length > MAX_CONTENT_BYTES
      ? { kind: OutcomeKind.OUTPUT_TOO_LARGE, outputSize: BigInt(data.length) }
      : // A small Buffer is a view of a large one, all of which would be copied to the keeper.
        { kind: OutcomeKind.SUCCEEDED, output: encoding ? new Uint8Array(data) : data, encoding };
  }

  #flush(): void {
    this.shift.send({ type: "finished", ids: this.#ids, endings: this.#endings });
    this.#ids = [];
    this.#endings = [];
  }
}
