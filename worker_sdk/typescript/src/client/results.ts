/** Collects the results of many jobs in order. Waits that begin together share their calls. */

import { setMaxListeners } from "node:events";
import { BrokerError } from "../errors.js";
import { checkOptions } from "../limits.js";
import type { Handle, WaitOptions } from "./handle.js";

const AT_ONCE = 1_000;

export interface ResultsOptions extends WaitOptions {
  /** Each job's error takes the place of its output. An abort or an outage still rejects. */
  returnErrors?: boolean;
}

/** @internal */
export async function collect<Output>(
  handles: Iterable<Handle<Output>>,
  options: ResultsOptions,
): Promise<(Output | Error)[]> {
  checkOptions("results", options, ["signal", "returnErrors"]);
  const [listed, leaving] = [[...handles], new AbortController()];
  const { signal } = leaving;
  const leave = () => leaving.abort(options.signal?.reason);
  setMaxListeners(2 * AT_ONCE, signal);
  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", leave);
  const results: (Output | Error)[] = [];
  try {
    for (let start = 0; start < listed.length; start += AT_ONCE) {
      const waits = listed.slice(start, start + AT_ONCE).map((each) => each.result({ signal }));
      for (const wait of waits) wait.catch(() => {}); // Each is heard in its turn, or never.
      for (const wait of waits) {
        try {
          results.push(await wait);
        } catch (error) {
          const outage = error instanceof BrokerError && error.code === "UNAVAILABLE";
          if (!options.returnErrors || signal.aborted || outage) throw error;
          results.push(error as Error);
        }
      }
    }
    return results;
  } finally {
    options.signal?.removeEventListener("abort", leave);
    leave();
  }
}
