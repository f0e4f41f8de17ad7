/** Hands batches of transitions to one observer, in order. */

import { policyOf, type Retry } from "../definition.js";
import { Stopped, type StopReason } from "../errors.js";
import type { Subscription } from "../generated/wakeline/v1/observer.js";
import type * as pb from "../generated/wakeline/v1/types.js";
import {
  checkInteger,
  checkLabel,
  checkOptions,
  invalid,
  MAX_TIMER_MS,
  optionalLabel,
} from "../limits.js";
import {
  type Failure,
  failureOf,
  numberOf,
  type State,
  stateOf,
  type Transition,
} from "../model.js";
import { checkRan } from "./generators.js";

const ACKNOWLEDGE_MS = 100;

export interface ObserverOptions {
  /** Filters. One that is left out matches everything. */
  states?: readonly State[];
  name?: string;
  queue?: string;
  /** A new observer starts at the oldest retained transition, instead of now. */
  fromStart?: boolean;
  /** For a failing delivery, which is set aside afterwards. Defaults to 10 attempts. */
  retry?: Retry;
  /** The limit for one delivery. Defaults to 30 s. */
  timeoutMs?: number;
}

export type Observer = (transition: Transition, delivery: { signal: AbortSignal }) => unknown;

/** @internal */
export class Deliverer {
  readonly subscription: Subscription;
  readonly #observer: Observer;
  readonly #timeoutMs: number;
  #batch: { dropped: boolean; controller: AbortController } | undefined;

  constructor(id: string, consumerId: string, options: ObserverOptions, observer: Observer) {
    checkOptions("observe", options, [
      "states",
      "name",
      "queue",
      "fromStart",
      "retry",
      "timeoutMs",
    ]);
    const states = (options.states ?? []).map(numberOf) as pb.State[];
    if (states.includes(0))
      throw invalid("states", options.states, 'give states such as "succeeded"');
    this.subscription = {
      observerId: checkLabel("id", id),
      consumerId,
      filter: {
        states,
        name: optionalLabel("name", options.name),
        queue: optionalLabel("queue", options.queue),
        aliases: [],
      },
      lastPosition: 0n,
      fromStart: options.fromStart ?? false,
      retry: policyOf(options).retry,
    };
    this.#observer = observer;
    this.#timeoutMs = checkInteger("timeoutMs", options.timeoutMs ?? 30_000, 1, MAX_TIMER_MS);
  }

  async deliver(
    transitions: pb.Transition[],
    acknowledge: (count: number, last: boolean, failure?: Failure) => void,
  ): Promise<void> {
    const controller = new AbortController();
    const batch = { dropped: false, controller };
    const { signal } = controller;
    this.#batch = batch;
    let count = 0;
    let acknowledgedAt = performance.now();
    let interrupt: (reason: unknown) => void = () => {};
    signal.addEventListener("abort", () => interrupt(signal.reason));
    const timer = setTimeout(() => controller.abort(new Stopped("timeout")), this.#timeoutMs);
    try {
      for (const each of transitions) {
        if (batch.dropped) break;
        timer.refresh();
        const transition = {
          ...each,
          state: stateOf(each.state),
          time: new Date(each.time * 1000),
        };
        const returned = await new Promise((resolve, reject) => {
          interrupt = reject;
          Promise.resolve(this.#observer(transition, { signal })).then(resolve, reject);
        });
        checkRan(returned);
        count++;
        if (each !== transitions.at(-1) && performance.now() - acknowledgedAt > ACKNOWLEDGE_MS) {
          acknowledge(count, false);
          count = 0;
          acknowledgedAt = performance.now();
        }
      }
      acknowledge(count, true);
    } catch (error) {
      acknowledge(count, true, batch.dropped ? undefined : failureOf(error));
    } finally {
      clearTimeout(timer);
    }
  }

  /** Begins no more deliveries of the batch. With a reason, aborts the present one too. */
  drop(reason?: StopReason): void {
    if (!this.#batch) return;
    this.#batch.dropped = true;
    if (reason) this.#batch.controller.abort(new Stopped(reason));
  }
}
