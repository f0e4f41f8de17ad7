"""A named observer's cursor: who holds it, and what a delivery does to it.

Every save raises the revision, and the store takes only the next revision. That is the fence: a
consumer whose cursor was taken over cannot save again.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from wakeline_broker.contract import (
    DeadDelivery,
    Failure,
    FeedPage,
    LostRange,
    Observer,
    Retry,
    Transition,
    TransitionFilter,
)
from wakeline_broker.core.retry import backoff


class Subscription(Struct, frozen=True):
    observer_id: str
    consumer_id: str
    filter: TransitionFilter
    from_start: bool
    retry: Retry
    last_position: int = 0
    """The newest position that the consumer has been given, if it says."""


def register(subscription: Subscription, feed: FeedPage, undone: bool = False) -> Observer:
    """A new observer. `feed` is a read from position 0.

    If the consumer's last position is `undone`, the observer is not new: the store has gone back to
    before it was registered. It then goes on from there, so that it misses nothing that followed.
    """
    now = min(subscription.last_position, feed.head) if undone else feed.head
    position = feed.after if subscription.from_start else now
    return Observer(id=subscription.observer_id, filter=subscription.filter, position=position)


def holder(observer: Observer, now: float) -> str:
    return observer.consumer_id if observer.expires_at > now else ""


def acquire(observer: Observer, subscription: Subscription, now: float) -> Observer | None:
    """The observer in this consumer's hands, or None while another holds it."""
    if holder(observer, now) not in ("", subscription.consumer_id):
        return None
    if observer.filter.queue != subscription.filter.queue:
        observer = replace(observer, failure=None)  # It may quote a job of the other queue.
    return replace(observer, consumer_id=subscription.consumer_id, filter=subscription.filter)


def advance(observer: Observer, position: int) -> Observer:
    if position <= observer.position:
        return observer
    return replace(observer, position=position, failures=0, failure=None, retry_at=0.0)


def fail(
    observer: Observer,
    transition: Transition,
    failure: Failure,
    retry: Retry,
    now: float,
    chance: float,
) -> tuple[Observer, DeadDelivery | None]:
    """Hold the cursor before a failed delivery or, when its attempts are spent, set it aside."""
    observer = advance(observer, transition.position - 1)
    failures = observer.failures + 1
    if failures >= retry.attempts:
        return advance(observer, transition.position), DeadDelivery(transition, failure, now)
    retry_at = now + backoff(retry, failures, chance)
    return replace(observer, failures=failures, failure=failure, retry_at=retry_at), None


def last_attempts(observer: Observer, retry: Retry, batch: Sequence[Transition]) -> int:
    """How many of the batch's first transitions would be dead deliveries if they failed."""
    if retry.attempts == 1:
        return len(batch)
    replayed = batch[0].position <= observer.position
    failures = advance(observer, batch[0].position - 1).failures
    return int(replayed or failures + 1 >= retry.attempts)


def lost(position: int, feed: FeedPage) -> LostRange | None:
    """What retention dropped before a reader at this position saw it."""
    return LostRange(position + 1, feed.after) if feed.after > position else None


def reset(observer: Observer, position: int) -> Observer:
    """An operator's move, in either direction. The new revision fences off the consumer."""
    return replace(retry_now(observer), position=position, failures=0, failure=None, lost=None)


def retry_now(observer: Observer) -> Observer:
    """An operator ends the backoff. A consumer that saves before it notices is fenced off."""
    return replace(observer, revision=observer.revision + 1, retry_at=0.0)
