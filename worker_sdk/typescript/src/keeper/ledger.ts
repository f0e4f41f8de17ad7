/**
 * A worker's account of its slots and leases, with no I/O.
 *
 * A lease is held from its arrival until its verdict or its loss. Its slot is taken until then,
 * and until its handler has returned. So the slots bound memory however long the broker is away.
 */

import type { Progress } from "../generated/wakeline/v1/types.js";
import type { Countdown } from "./countdown.js";
import type { Ending } from "./messages.js";

export interface Entry {
  readonly id: number;
  readonly token: string;
  /** `open` has no outcome yet, `ended` has one that awaits its verdict, and `over` is not held. */
  state: "open" | "ended" | "over";
  /** Its handler has not returned. */
  running: boolean;
  ending: Ending;
  /** How many of its Emits have no answer. Its outcome waits for them. */
  emits: number;
  timeout?: Countdown;
  progress?: Progress;
  checkpoint?: { serial: number; data: Uint8Array };
}

export class Ledger {
  readonly entries = new Map<number, Entry>();
  /** How many leases are still this worker's. */
  held = 0;
  nextId = 0;
  claimId = 1n;
  /** Negative while leases for regranted slots have overtaken the verdict that says so. */
  granted = 0;
  unsent: Entry[] = [];

  constructor(readonly concurrency: number) {}

  /** Returns the free slots that the broker does not know of yet, and counts them as known. */
  grant(): number {
    const slots = Math.max(this.concurrency - this.entries.size - this.granted, 0);
    this.granted += slots;
    return slots;
  }

  /** A grant ends with its stream. */
  voidGrant(): void {
    this.granted = 0;
    this.claimId++;
  }

  accept(token: string): Entry {
    const entry: Entry = {
      id: this.nextId++,
      token,
      state: "open",
      running: true,
      ending: undefined,
      emits: 0,
    };
    this.entries.set(entry.id, entry);
    this.granted--;
    this.held++;
    return entry;
  }

  /** Gives the attempt its outcome, unless it has one. Its handler may still be running. */
  end(entry: Entry, ending: Ending): void {
    if (entry.state !== "open") return;
    entry.timeout?.pause();
    entry.state = "ended";
    entry.ending = ending;
    if (!entry.emits) this.unsent.push(entry);
  }

  emitted(entry: Entry): void {
    if (!--entry.emits && entry.state === "ended") this.unsent.push(entry);
  }

  returned(entry: Entry, ending: Ending): void {
    entry.running = false;
    if (entry.state === "over") this.entries.delete(entry.id);
    else this.end(entry, ending);
  }

  /** The lease has its verdict, or is lost. */
  release(entry: Entry): void {
    entry.timeout?.pause();
    entry.state = "over";
    this.held--;
    if (!entry.running) this.entries.delete(entry.id);
  }
}
