import type { EnqueueOptions } from "../client/options.js";
import type { JobDefinition } from "../definition.js";

/** A job that is yet to be made, by `gather` or `spawn`. */
export class Call<Output> {
  constructor(
    readonly job: JobDefinition<unknown, Output>,
    readonly input: unknown,
    readonly options: EnqueueOptions,
  ) {}
}

/** Describes a subjob. It takes what `client.enqueue` takes. */
export function call<Input, Output>(
  job: JobDefinition<Input, Output>,
  input: NoInfer<Input>,
  options: EnqueueOptions = {},
): Call<Output> {
  return new Call(job, input, options);
}
