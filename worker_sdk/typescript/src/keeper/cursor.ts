/** The Observe stream: holds one observer's cursor, and acknowledges what was handled. */

import {
  ObserveRequest,
  ObserveResponse,
  type Subscription,
} from "../generated/wakeline/v1/observer.js";
import type { ToKeeper } from "./messages.js";
import { type Link, Stream } from "./stream.js";

export class Cursor extends Stream<ObserveRequest> {
  #subscribed = false;
  #unsent: ObserveRequest[] = [];
  #batch = 0;
  #delivering = false;
  #stopping = false;
  #signOfLife: NodeJS.Timeout | undefined;

  constructor(
    link: Link,
    private readonly observer: number,
    private readonly subscription: Subscription,
  ) {
    super(link, "ObserverService/Observe", ObserveRequest);
  }

  acknowledge({ batch, count, failure, last }: Extract<ToKeeper, { type: "handled" }>): void {
    if (batch !== this.#batch || !this.#delivering) return;
    this.#unsent.push({ subscription: undefined, handled: count, failure });
    this.#delivering = !last;
    if (last && this.#stopping) this.finish();
  }

  /** Lets the present delivery end, and then gives up the cursor. */
  stop(): void {
    if (this.#stopping) return;
    this.#stopping = true;
    if (this.#delivering) this.link.post({ type: "drop", observer: this.observer });
    else this.finish();
  }

  protected *requests(): Iterable<ObserveRequest> {
    if (!this.#subscribed)
      yield { subscription: this.subscription, handled: 0, failure: undefined };
    this.#subscribed = true;
    yield* this.#unsent.splice(0);
  }

  protected receive(bytes: Buffer): void {
    const { transitions, leaseSeconds, lost } = ObserveResponse.decode(bytes);
    const { link, observer } = this;
    link.leaseMs = leaseSeconds * 1000;
    this.#signOfLife ??= setInterval(() => {
      this.#unsent.push(ObserveRequest.create());
      this.pump();
    }, link.leaseMs / 3);
    if (lost) {
      const missed = `observer ${this.subscription.observerId} missed positions ${lost.first} to ${lost.last}`;
      const cause = lost.rewound
        ? "the store went back in time, and what they recorded is undone"
        : "the feed's retention dropped them unread";
      link.post({ type: "warning", message: `${missed}: ${cause}` });
    }
    // A replay or a moved cursor gives old positions, which would not show a rewind.
    const last = transitions.at(-1)?.position ?? 0n;
    if (last > this.subscription.lastPosition) this.subscription.lastPosition = last;
    if (transitions.length && !this.#stopping) {
      this.#delivering = true;
      link.post({ type: "transitions", observer, batch: ++this.#batch, transitions });
    }
  }

  protected reset(): void {
    if (this.#delivering)
      this.link.post({ type: "drop", observer: this.observer, reason: "lost_lease" });
    clearInterval(this.#signOfLife);
    this.#signOfLife = undefined;
    this.#subscribed = false;
    this.#delivering = false;
    this.#unsent = [];
    if (this.#stopping) this.finish();
  }
}
