/** Gathers the enqueues that are made together, or during a call, into one call. */

import type { Connection } from "../connection.js";
import { Refused } from "../errors.js";
import { EnqueueRequest, JobServiceDefinition, NewJob } from "../generated/wakeline/v1/job.js";
import { batches, checkSize, sizeClass } from "../limits.js";

const MAX_JOB_BYTES = 4 * 1024 * 1024 - 16;

export interface Receipt {
  id: string;
  duplicate: boolean;
}

interface Waiting {
  job: NewJob;
  size: number;
  resolve(receipt: Receipt): void;
  reject(error: unknown): void;
}

export class Sender {
  readonly #lanes: [Lane, Lane, Lane];

  constructor(connection: Connection) {
    this.#lanes = [new Lane(connection), new Lane(connection), new Lane(connection)];
  }

  /** A small job passes large ones, unless they are for its own queue. */
  send(job: NewJob): Promise<Receipt> {
    return new Promise((resolve, reject) => {
      // Encoding it alone first keeps a bad job from failing the others in its batch.
      const size = NewJob.encode(job).finish().length;
      checkSize("job", size, MAX_JOB_BYTES, "give it fewer parents, tags or headers");
      const tied = this.#lanes.find(({ queues }) => queues.has(queueOf(job)));
      (tied ?? this.#lanes[sizeClass(size)]).add({ job, size, resolve, reject });
    });
  }

  async flush(): Promise<void> {
    await Promise.all(this.#lanes.map(({ sending }) => sending));
  }
}

function queueOf(job: NewJob): string {
  return job.queue || "default";
}

/** Has one call in flight. */
class Lane {
  /** Those of the jobs that wait or are in flight. */
  queues = new Set<string>();
  sending: Promise<void> | undefined;
  readonly #connection: Connection;
  #waiting: Waiting[] = [];

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  add(waiting: Waiting): void {
    this.#waiting.push(waiting);
    this.queues.add(queueOf(waiting.job));
    this.sending ??= Promise.resolve().then(() => this.#drain());
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length) {
      for (const batch of batches(this.#waiting.splice(0), ({ size }) => size)) {
        await this.#send(batch).catch((error: unknown) => {
          for (const { reject } of batch) reject(error);
        });
      }
      this.queues = new Set(this.#waiting.map(({ job }) => queueOf(job)));
    }
    this.sending = undefined;
  }

  async #send(batch: Waiting[]): Promise<void> {
    const jobs = batch.map(({ job }) => job);
    const { refused, duplicates } = await this.#connection.call(
      JobServiceDefinition.methods.enqueue,
      { ...EnqueueRequest.create(), jobs },
    );
    for (const { index, refusal } of refused) {
      batch[index]?.reject(
        new Refused(refusal?.message ?? "", refusal?.field ?? "", refusal?.reason),
      );
    }
    for (const { index, jobId } of duplicates)
      batch[index]?.resolve({ id: jobId, duplicate: true });
    // This settles only those that are not settled above.
    for (const { job, resolve } of batch) resolve({ id: job.id, duplicate: false });
  }
}
