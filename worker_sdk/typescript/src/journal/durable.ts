/** The part of a running job that records, waits and emits. */

import type { Handle } from "../client/handle.js";
import type { Schema } from "../definition.js";
import type { JobFailed } from "../errors.js";
import type { Call } from "./call.js";

/** What a value has become once it has been through JSON. */
export type Stored<T> = unknown extends T
  ? T
  : T extends bigint
    ? number | bigint
    : T extends Uint8Array
      ? string
      : T extends { toJSON(): infer Json }
        ? Stored<Json>
        : T extends string | number | boolean
          ? T
          : T extends readonly unknown[]
            ? { [Index in keyof T]: Stored<T[Index]> }
            : T extends object
              ? { [Key in keyof T as T[Key] extends Method ? never : Key]: Stored<T[Key]> }
              : T;

type Method = (...values: never[]) => unknown;

/** The outputs of these calls, each in its place. */
export type Outputs<Calls extends readonly Call<unknown>[], Otherwise = never> = {
  -readonly [Index in keyof Calls]: Calls[Index] extends Call<infer Output>
    ? Output | Otherwise
    : never;
};

export interface ReceiveOptions<T> {
  /** A signal that does not fit is set aside, and the wait goes on. */
  schema?: Schema<T>;
  /** Counted from the first attempt that makes the call. Defaults to none. */
  timeoutMs?: number;
}

/**
 * A resumed handler runs again from its first line, and each of these calls finds what it gave
 * before by its name. Any of them may reject with a `Stopped`, which a `catch` should throw again.
 */
export interface Durable {
  /**
   * Runs `work` unless its result is recorded, and resolves once it is. If `work` throws, the job
   * is retried. An `Abort`, or the last attempt's error, is recorded and rejects as `RecordFailed`.
   */
  record<T>(name: string, work: () => T): Promise<Stored<Awaited<T>>>;
  record<T>(name: string, work: () => unknown, options: { schema: Schema<T> }): Promise<T>;
  /** Waits, through any restart. A long wait gives up the slot. */
  sleep(name: string, ms: number): Promise<void>;
  /** Gives the oldest unreceived signal of this name, or rejects with `SignalTimeout`. */
  receive<T = unknown>(name: string, options?: ReceiveOptions<T>): Promise<NoInfer<T>>;
  /** Makes subjobs once, and gives their outputs when all have ended, or the first `JobFailed`. */
  gather<const Calls extends readonly Call<unknown>[]>(
    name: string,
    calls: Calls,
    options?: { returnErrors?: false },
  ): Promise<Outputs<Calls>>;
  gather<const Calls extends readonly Call<unknown>[]>(
    name: string,
    calls: Calls,
    options: { returnErrors: boolean },
  ): Promise<Outputs<Calls, JobFailed>>;
  /** Makes a job once, and does not wait for it. */
  spawn<Output>(name: string, call: Call<Output>): Promise<Handle<Output>>;
  /** Adds to the job's live output, which `handle.stream()` reads. It returns at once. */
  emit(value: unknown): void;
}
