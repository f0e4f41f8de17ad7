"""What operators see of named observers, and do to them."""

from typing import NamedTuple

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import BoundedReplay, DeadDelivery, Observer
from wakeline_broker.core import cursors, limits
from wakeline_broker.core.refusal import Cause, Refusal, invalid, no_such
from wakeline_broker.operations import redaction
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs
from wakeline_broker.shell.writing.resends import done_before


class ObserverView(NamedTuple):
    observer: Observer
    lag: int


@needs(Permission.VIEW, Permission.OBSERVE)
async def list_observers(caller: Caller) -> list[ObserverView]:
    stored = await caller.read(caller.store.observers)
    observers = [each for each in stored if caller.principal.reaches(each.filter.queue)]
    observers.sort(key=lambda observer: observer.id)
    observers = await redaction.failures(caller, observers)
    feed, now = await caller.broker.feed.bounds(), caller.runtime.now()
    lags = await caller.broker.feed.lags([observer.position for observer in observers], feed.head)
    return [
        ObserverView(
            replace(
                observer,
                position=position,
                consumer_id=cursors.holder(observer, now),
                lost=cursors.lost(observer.position, feed) or observer.lost,
            ),
            lag,
        )
        for observer, (position, lag) in zip(observers, lags, strict=True)
    ]


@needs(Permission.VIEW)
async def get_feed_head(caller: Caller) -> int:
    return (await caller.broker.feed.bounds()).head


@needs(Permission.VIEW)
async def list_dead_deliveries(
    caller: Caller, observer_id: str, after: int, limit: int
) -> list[DeadDelivery]:
    """Fewer than `limit` only if there are no more."""
    await _get(caller, observer_id)
    dead: list[DeadDelivery] = []
    while (wanted := limit - len(dead)) > 0:
        page = await caller.read(caller.store.dead_deliveries, observer_id, after, limit)
        # Some may be from when the observer's filter was wider.
        dead += [each for each in page if caller.principal.reaches(each.transition.queue)][:wanted]
        if len(page) < limit:
            break
        after = page[-1].transition.position
    transitions = await redaction.failures(caller, [each.transition for each in dead])
    pairs = zip(await redaction.failures(caller, dead), transitions, strict=True)
    return [replace(each, transition=transition) for each, transition in pairs]


@needs(Permission.MANAGE_OBSERVERS)
async def replay_dead_deliveries(
    caller: Caller, observer_id: str, position: int | None, failed_by: float = 0.0
) -> int:
    """All of them, those that had failed by a time, or the one at a position. Gives how many."""
    if position is not None:
        limits.integer("position", position, 1, limits.INT63)
    if receipt := done_before("observer.replay", observer_id):
        return receipt.count
    await _get(caller, observer_id)
    detail = f"position {position}" if position else "all"
    audit = caller.audit("observer.replay", observer_id, detail)
    if failed_by and not position and isinstance(store := caller.store, BoundedReplay):
        return await caller.runtime.guard(store.replay_until(observer_id, failed_by, audit))
    return await caller.runtime.guard(caller.store.replay(observer_id, position, audit))


@needs(Permission.MANAGE_OBSERVERS)
async def retry_observer(caller: Caller, observer_id: str) -> None:
    """Ends its backoff. The delivery that follows counts as one of its attempts."""
    while not done_before("observer.retry", observer_id):
        observer = await _get(caller, observer_id)
        if not observer.failures:
            message = f"observer {observer_id!r} has no failed delivery to retry"
            raise Refusal(Cause.WRONG_STATE, message, field="observer_id")
        hurried, audit = cursors.retry_now(observer), caller.audit("observer.retry", observer_id)
        if await caller.runtime.guard(caller.store.save_observer(hurried, audit=audit)):
            return


@needs(Permission.MANAGE_OBSERVERS)
async def reset_observer(
    caller: Caller, observer_id: str, after: int | None = None, from_start: bool = False
) -> int:
    """Without `after` or `from_start`, it goes on from now. Gives its new position."""
    observer = await _get(caller, observer_id)
    if done_before("observer.reset", observer_id):
        return observer.position
    feed = await caller.broker.feed.bounds()
    if after is None:
        after = feed.after if from_start else feed.head
    elif not feed.after <= after <= feed.head:
        raise invalid("after", after, f"a retained position, from {feed.after} to {feed.head}")
    else:
        after = await caller.broker.feed.place(after)
    while True:
        detail = f"from position {observer.position} to {after}"
        audit = caller.audit("observer.reset", observer_id, detail)
        moved = cursors.reset(observer, after)
        if await caller.runtime.guard(caller.store.save_observer(moved, audit=audit)):
            return after
        observer = await _get(caller, observer_id)


@needs(Permission.MANAGE_OBSERVERS)
async def skip_observer(caller: Caller, observer_id: str, through: int) -> None:
    """Skips up to a position that was once the feed's head. It never moves the observer back."""
    observer, feed = await _get(caller, observer_id), await caller.broker.feed.bounds()
    after = min(max(through, observer.position, feed.after), feed.head)
    await reset_observer(caller, observer_id, after)


@needs(Permission.MANAGE_OBSERVERS)
async def remove_observer(caller: Caller, observer_id: str) -> None:
    while not done_before("observer.remove", observer_id):
        observer = await _get(caller, observer_id)
        if consumer_id := cursors.holder(observer, caller.runtime.now()):
            message = (
                f"observer {observer_id!r} is in use by {consumer_id!r}, which would register "
                "it again; stop that first"
            )
            raise Refusal(Cause.WRONG_STATE, message, field="observer_id")
        audit = caller.audit("observer.remove", observer_id)
        if await caller.runtime.guard(caller.store.remove_observer(observer, audit)):
            return


async def find(caller: Caller, observer_id: str) -> Observer | None:
    """Refuses a malformed id, and that of an observer of other queues."""
    limits.required_label("observer_id", observer_id)
    found = await caller.runtime.guard(caller.store.observers(observer_id))
    if found and not caller.principal.reaches(found[0].filter.queue):
        raise caller.principal.beyond(f"observer {observer_id!r}")
    return found[0] if found else None


async def _get(caller: Caller, observer_id: str) -> Observer:
    if (observer := await find(caller, observer_id)) is None:
        raise no_such("observer", "observer_id", observer_id)
    return observer
