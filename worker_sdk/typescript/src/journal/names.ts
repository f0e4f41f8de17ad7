/** The entries that earlier attempts left, and the names that this attempt has used. */

import { JournalMismatch, Refused } from "../errors.js";
import { type Entry, EntryKind } from "../generated/wakeline/v1/journal.js";
import { checkLabel } from "../limits.js";

export type Kind = "record" | "sleep" | "receive" | "gather" | "spawn";

const KINDS: Record<Kind, EntryKind> = {
  record: EntryKind.RECORD,
  sleep: EntryKind.SLEEP,
  receive: EntryKind.RECEIVE,
  gather: EntryKind.GATHER,
  spawn: EntryKind.SPAWN,
};

export class Names {
  readonly #entries = new Map<string, Entry>();
  readonly #uses = new Map<string, { kind: Kind; number: number; pending: boolean }>();

  add(entry: Entry): void {
    this.#entries.set(`${entry.number} ${entry.name}`, entry);
  }

  /** Gives the call its number, which is 0 for all but a repeated receive. */
  use(kind: Kind, name: string): { number: number; pending: boolean } {
    const earlier = this.#uses.get(checkLabel("name", name));
    if (earlier && (kind !== "receive" || earlier.kind !== "receive")) {
      const remedy = "give each journal call a name of its own, such as one with the loop's index";
      throw new Refused(`the name '${name}' is used twice in one attempt; ${remedy}`, "name");
    }
    if (earlier?.pending) {
      const remedy = "let one call return first";
      throw new Refused(`receive('${name}') is called twice at once; ${remedy}`, "name");
    }
    const use = { kind, number: earlier ? earlier.number + 1 : 0, pending: true };
    this.#uses.set(name, use);
    return use;
  }

  /** An entry is used once, so its value need not stay in memory. */
  take(kind: Kind, name: string, number: number): Entry | undefined {
    const entry = this.#entries.get(`${number} ${name}`);
    this.#entries.delete(`${number} ${name}`);
    if (!entry || entry.kind === KINDS[kind]) return entry;
    const [was] = Object.entries(KINDS).find(([, each]) => each === entry.kind) ?? ["a newer call"];
    throw new JournalMismatch(name, `it was made by ${was}()`);
  }
}
