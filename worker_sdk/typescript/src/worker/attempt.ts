import { listParents, type Parent } from "../client/parents.js";
import { decode, encode } from "../codec.js";
import type { Connection } from "../connection.js";
import { conform, type JobDefinition } from "../definition.js";
import { Stopped, type StopReason, WakelineError } from "../errors.js";
import type { Lease } from "../generated/wakeline/v1/worker.js";
import type { ToKeeper } from "../keeper/messages.js";
import { checkSize, invalid, MAX_CONTENT_BYTES } from "../limits.js";
import type { RunningJob } from "./job.js";

const MAX_PROGRESS_MESSAGE = 1024;

/** What a worker's attempts share. */
export interface Shift {
  readonly connection: Connection;
  readonly stopping: AbortSignal;
  send(message: ToKeeper): void;
}

/** Makes nothing that its handler does not ask for: a signal costs more than a short job. */
export class Attempt implements RunningJob {
  stopped: Stopped | undefined;
  readonly #shift: Shift;
  readonly #number: number;
  readonly #lease: Lease;
  readonly #checkpoint: Uint8Array | undefined;
  #controller: AbortController | undefined;
  #saves: Map<number, (error?: Error) => void> | undefined;
  #serial = 0;
  #over = false;

  constructor(shift: Shift, number: number, lease: Lease, checkpoint: Uint8Array | undefined) {
    this.#shift = shift;
    this.#number = number;
    this.#lease = lease;
    this.#checkpoint = checkpoint;
  }

  get id(): string {
    return this.#lease.jobId;
  }
  get name(): string {
    return this.#lease.name;
  }
  get queue(): string {
    return this.#lease.queue;
  }
  get key(): string {
    return this.#lease.key;
  }
  get attempt(): number {
    return this.#lease.attempt;
  }
  get isLastAttempt(): boolean {
    return this.#lease.isLastAttempt;
  }
  get tags(): readonly string[] {
    return this.#lease.tags;
  }
  get enqueuedAt(): Date {
    return new Date(this.#lease.enqueuedAt * 1000);
  }
  get headers(): Record<string, string> {
    return this.#lease.origin?.headers ?? {};
  }
  get workflowId(): string {
    return this.#lease.origin?.workflowId ?? "";
  }
  get step(): string {
    return this.#lease.origin?.step ?? "";
  }
  get stopping(): AbortSignal {
    return this.#shift.stopping;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.stopped) this.#controller.abort(this.stopped);
    return this.#controller.signal;
  }

  get checkpoint(): unknown {
    return this.#checkpoint && decode({ data: this.#checkpoint, contentType: "", encoding: "" });
  }

  saveCheckpoint(value: unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#over)
        throw (
          this.stopped ??
          new WakelineError("the attempt has ended; await saveCheckpoint in the handler")
        );
      const { data } = encode(value);
      checkSize("checkpoint", data.length, MAX_CONTENT_BYTES);
      this.#saves ??= new Map();
      this.#saves.set(++this.#serial, (error) => (error ? reject(error) : resolve()));
      this.#shift.send({ type: "checkpoint", id: this.#number, serial: this.#serial, data });
    });
  }

  progress(fraction: number, message = ""): void {
    if (!Number.isFinite(fraction))
      throw invalid("fraction", fraction, "give a number from 0 to 1");
    const progress = { fraction, message: message.slice(0, MAX_PROGRESS_MESSAGE).toWellFormed() };
    this.#shift.send({ type: "progress", id: this.#number, progress });
  }

  async *parents(): AsyncIterable<Parent> {
    if (this.#lease.origin?.hasParents)
      yield* listParents(this.#shift.connection, this.id, this.signal);
  }

  async outputs<Output>(kind: JobDefinition<unknown, Output>): Promise<Output[]> {
    const outputs: Output[] = [];
    for await (const parent of this.parents()) {
      // It may have been of this kind, and leaving it out would give a wrong answer quietly.
      if (!parent.name)
        throw new WakelineError(
          `parent ${parent.id} has been purged with its output; enqueue both again`,
        );
      if (parent.name === kind.name && parent.state === "succeeded")
        outputs.push(conform(kind.output, parent.output));
    }
    return outputs;
  }

  /** Settles the checkpoints up to this one, which has replaced those before it. */
  saved(serial: number, error?: Error): void {
    for (const [each, settle] of this.#saves ?? []) {
      if (each > serial) return;
      this.#saves?.delete(each);
      settle(error);
    }
  }

  abort(reason: StopReason): void {
    this.stopped ??= new Stopped(reason);
    // A cancelled job keeps its lease until its handler returns.
    if (reason !== "cancel") {
      this.#over = true;
      this.saved(Infinity, this.stopped);
    }
    this.#controller?.abort(this.stopped);
  }

  /** The handler has returned. */
  close(): void {
    this.#over = true;
  }
}
