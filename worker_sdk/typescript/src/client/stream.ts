/** Follows a job's live output, and goes on from its position when a stream breaks. */

import { setTimeout as sleep } from "node:timers/promises";
import type { ServiceError } from "@grpc/grpc-js";
import { decode } from "../codec.js";
import { backoffMs, brokerError, type Connection, isPassing, serializer } from "../connection.js";
import { conform, type Schema } from "../definition.js";
import {
  type OutputItem,
  StreamOutputRequest,
  StreamOutputResponse,
} from "../generated/wakeline/v1/journal.js";
import { SILENCE_MS } from "../keeper/silence.js";
import { checkInteger, checkOptions } from "../limits.js";

/** One thing that a job emitted. */
export interface Item<T> {
  readonly value: T;
  /** From 1, without gaps. */
  readonly position: number;
  /** An attempt has failed, so from here items may come again. */
  readonly restarted: boolean;
}

export interface StreamOptions<T> {
  /** The position of the last item that you have. */
  after?: number;
  schema?: Schema<T>;
  /** Ends the stream, not the job. */
  signal?: AbortSignal;
}

/** @internal */
export async function* follow<T>(
  connection: Connection,
  jobId: string,
  options: StreamOptions<T>,
): AsyncGenerator<Item<T>, void> {
  checkOptions("stream", options, ["after", "schema", "signal"]);
  const { schema, signal } = options;
  const after = checkInteger("after", options.after ?? 0, 0, Number.MAX_SAFE_INTEGER);
  const items = itemsOf(connection, { jobId, after: BigInt(after) }, signal);
  for await (const { value, position, restarted } of items) {
    signal?.throwIfAborted();
    const decoded = await conform(schema, value && decode(value));
    yield { value: decoded, position: Number(position), restarted };
  }
}

async function* itemsOf(
  connection: Connection,
  request: StreamOutputRequest,
  signal: AbortSignal | undefined,
): AsyncGenerator<OutputItem> {
  const deadline = performance.now() + connection.patienceMs;
  for (let failures = 0; ; failures++) {
    signal?.throwIfAborted();
    const { channel, address, metadata } = connection;
    const call = channel.makeServerStreamRequest(
      "/wakeline.v1.JournalService/StreamOutput",
      serializer(StreamOutputRequest),
      (bytes) => StreamOutputResponse.decode(bytes),
      request,
      metadata,
    );
    const cancel = () => call.cancel();
    call.on("error", () => {}); // A cancel is reported after the loop has stopped listening.
    signal?.addEventListener("abort", cancel);
    let silence = setTimeout(cancel, SILENCE_MS);
    try {
      for await (const { items, ended } of call as AsyncIterable<StreamOutputResponse>) {
        // A slow reader is no sign of a frozen broker.
        clearTimeout(silence);
        connection.hasAnswered = true;
        failures = 0;
        yield* items;
        if (ended) return;
        request.after = items.at(-1)?.position ?? request.after;
        silence = setTimeout(cancel, SILENCE_MS);
      }
    } catch (thrown) {
      signal?.throwIfAborted();
      const error = thrown as ServiceError;
      // As for a result, an outage of a broker that has answered is waited out.
      const hopeless = !connection.hasAnswered && performance.now() >= deadline;
      if (!isPassing(error) || hopeless) throw brokerError(error, address);
      connection.failOver(channel);
    } finally {
      clearTimeout(silence);
      signal?.removeEventListener("abort", cancel);
      cancel();
    }
    await sleep(backoffMs(failures), undefined, { signal }).catch(() => {});
  }
}
