/** One broker and one worker for a file of tests, each of which gives its own handler. */

import { once } from "node:events";
import { after } from "node:test";
import {
  Client,
  defineJob,
  type EnqueueOptions,
  type Handle,
  type RunningJob,
  Worker,
} from "../src/index.js";
import { eventually, soon, startBroker } from "./broker.js";

/** Long enough that a job suspends at once. */
export const NAP_MS = 1_300;
export const echo = defineJob<{ text: string }, string>("echo", { retry: { attempts: 1 } });
export const integer = {
  parse(value: unknown): number {
    if (typeof value !== "number") throw new TypeError("not a number");
    return value;
  },
};

const scripted = defineJob<{ index: number }, unknown>("scripted", { retry: { attempts: 1 } });
const scripts: ((job: RunningJob) => unknown)[] = [];

// The tests count attempts, which an expiry on a busy machine would add to.
export const broker = await startBroker("memory://", "--lease", "60s");
const client = new Client({ url: broker.url });
const worker = new Worker({ url: broker.url, handleSignals: false, logger: { warn() {} } })
  .handle(scripted, ({ index }, job) => scripts[index]?.(job))
  .handle(echo, ({ text }) => {
    if (!text) throw new RangeError("empty");
    return text;
  });
await Promise.race([once(worker, "ready", soon()), worker.run()]);
after(async () => {
  await Promise.all([worker.stop({ graceMs: 0 }), client.close()]);
  await broker.kill();
});

export function start(
  script: (job: RunningJob) => unknown,
  options?: EnqueueOptions,
): Promise<Handle<unknown>> {
  return client.enqueue(scripted, { index: scripts.push(script) - 1 }, options);
}

export async function run(script: (job: RunningJob) => unknown, attempts = 1): Promise<unknown> {
  return (await start(script, { retry: { attempts } })).result(soon());
}

export function suspended(handle: Handle<unknown>, attempt = 1): Promise<void> {
  return eventually(async () => {
    const status = await handle.status();
    return status.state === "scheduled" && status.attempt === attempt;
  });
}

export async function emitted(handle: Handle<unknown>): Promise<unknown[]> {
  const values: unknown[] = [];
  for await (const { value } of handle.stream(soon())) values.push(value);
  return values;
}
