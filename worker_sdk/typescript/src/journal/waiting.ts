/** `sleep` and `receive`. */

import { decode } from "../codec.js";
import { conform, type Schema } from "../definition.js";
import { MissingCodec, SignalTimeout } from "../errors.js";
import { type Entry, EntryState, type Receive } from "../generated/wakeline/v1/journal.js";
import { failureOf } from "../model.js";
import type { Journal, Turn } from "./journal.js";
import type { Request } from "./line.js";
import { rebuild } from "./record.js";

/** Makes the call, and again whenever its entry can go on, until the entry has ended. */
export async function ended(
  journal: Journal,
  { name, afterFailure, entry }: Turn,
  partsOf: () => Request[],
): Promise<Entry> {
  while (!entry || entry.state === EntryState.WAITING) {
    const parts = partsOf().map((part) => ({ name, afterFailure, ...part }));
    entry = (await journal.ask(...parts)).entry as Entry;
    if (entry.state === EntryState.WAITING) await journal.waits.hold(entry.position);
  }
  return entry;
}

export async function sleep(journal: Journal, turn: Turn, seconds: number): Promise<void> {
  await ended(journal, turn, () => [{ sleep: { seconds } }]);
}

export async function receive<T>(
  journal: Journal,
  { name, number, afterFailure, entry }: Turn,
  schema: Schema<T> | undefined,
  timeoutSeconds: number | undefined,
): Promise<T> {
  const asking: Receive = { number, timeoutSeconds, offer: 0, setAside: undefined };
  let request = asking;
  while (!entry || entry.state === EntryState.WAITING) {
    const { offer, ...answer } = await journal.ask({ name, afterFailure, receive: request });
    entry = answer.entry as Entry;
    request = { ...asking, offer: offer?.position ?? 0 };
    if (offer) {
      try {
        await conform(schema, offer.value && decode(offer.value));
      } catch (error) {
        // The fault is this worker's, so the signal stays for another.
        if (error instanceof MissingCodec) throw journal.fail(error);
        const message = `it does not fit what the job expects: ${failureOf(error).message}`;
        request.setAside = { type: "SignalMismatch", message, traceback: "" };
      }
    } else if (entry.state === EntryState.WAITING) {
      await journal.waits.hold(entry.position);
    }
  }
  if (entry.state !== EntryState.FAILED) return rebuild(journal, name, entry.value, schema);
  throw journal.failed(entry.position, new SignalTimeout(name));
}
