/** Runs handlers for the keeper's leases, and tells it how they ended. */

import { type Compressor, decode, encode, needsOf } from "../codec.js";
import { conform, type JobDefinition } from "../definition.js";
import { Abort, MissingCodec, Snooze, Undecodable } from "../errors.js";
import type { Content } from "../generated/wakeline/v1/types.js";
import { ClaimResponse, type Lease, OutcomeKind } from "../generated/wakeline/v1/worker.js";
import type { Ending } from "../keeper/messages.js";
import { MAX_CONTENT_BYTES, toSeconds } from "../limits.js";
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
  readonly attempts = new Map<number, Attempt>();
  #checkpoints = new Map<string, Uint8Array>();
  #warned = new Set<string>();
  #ids: number[] = [];
  #endings: Ending[] = [];

  constructor(
    private readonly shift: Shift,
    private readonly handlers: ReadonlyMap<string, Registration>,
    private readonly compressor: Compressor,
    private readonly warn: (message: string) => void,
  ) {}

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
  }

  #launch(id: number, lease: Lease, checkpoint: Uint8Array | undefined): void {
    const attempt = new Attempt(this.shift, id, lease, checkpoint);
    this.attempts.set(id, attempt);
    void traceAttempt(lease, () => this.#run(lease, attempt)).then((ending) => {
      attempt.close();
      this.attempts.delete(id);
      // After the microtasks, so that handlers which end together share one message.
      if (this.#ids.push(id) === 1) process.nextTick(() => this.#flush());
      this.#endings.push(ending);
      if (ending?.needs?.length) this.#warnOfUnread(lease.name, ending.needs);
      else if (ending?.failure && !attempt.stopped) {
        const { traceback, message } = ending.failure;
        this.warn(
          `job ${lease.name} ${lease.jobId} failed on attempt ${lease.attempt}: ${traceback || message}`,
        );
      }
    });
  }

  /** Once for each kind, since there may be a whole backlog of them. */
  #warnOfUnread(name: string, needs: string[]): void {
    const message = `handing back each job ${name} that needs a reader of ${needs.join(" with ")}`;
    if (!this.#warned.has(message)) this.warn(`${message}, with no retry spent`);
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
      const output = await handler(
        conform(job.input, payload === undefined ? {} : payload),
        attempt,
      );
      return output === undefined ? undefined : this.#success(output);
    } catch (error) {
      return attempt.stopped?.reason === "cancel"
        ? { kind: OutcomeKind.CANCELLED }
        : endingOf(error);
    }
  }

  #success(output: unknown): Ending {
    let content: Content;
    try {
      checkRan(output);
      content = encode(output, this.compressor);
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

function endingOf(error: unknown): Ending {
  if (!(error instanceof Snooze)) {
    return {
      kind: error instanceof Abort ? OutcomeKind.ABORTED : OutcomeKind.FAILED,
      failure: failureOf(error),
    };
  }
  try {
    return {
      kind: OutcomeKind.SNOOZED,
      snoozeSeconds: toSeconds("a Snooze's delayMs", error.delayMs),
    };
  } catch (refusal) {
    return endingOf(refusal);
  }
}
