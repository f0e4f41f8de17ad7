export { Client, type ClientOptions } from "./client/client.js";
export { Handle, type JobStatus, type WaitOptions } from "./client/handle.js";
export type { EnqueueOptions } from "./client/options.js";
export type { Parent } from "./client/parents.js";
export type { ResultsOptions } from "./client/results.js";
export type { Compressor } from "./codec.js";
export {
  defineJob,
  type JobDefinition,
  type JobOptions,
  type Retry,
  type Schema,
} from "./definition.js";
export {
  Abort,
  BrokerError,
  JobFailed,
  MissingCodec,
  Refused,
  Snooze,
  Stopped,
  type StopReason,
  Undecodable,
  WakelineError,
} from "./errors.js";
export { parseJson, stringifyJson } from "./json.js";
export type { Failure, State, Transition } from "./model.js";
export type { ConnectionOptions, TlsOptions } from "./settings.js";
export type { Handler, RunningJob } from "./worker/job.js";
export type { Observer, ObserverOptions } from "./worker/observer.js";
export type { Logger, WorkerOptions } from "./worker/options.js";
export { Worker } from "./worker/worker.js";
