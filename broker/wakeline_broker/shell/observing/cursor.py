"""A named observer's cursor in one consumer's hands."""

import math
from contextlib import suppress

from msgspec.structs import replace

from wakeline_broker.contract import DeadDelivery, Observer
from wakeline_broker.core import cursors
from wakeline_broker.core.cursors import Subscription
from wakeline_broker.core.limits import INT63
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.shell.observing.feed import Feed
from wakeline_broker.shell.runtime import Runtime

_CHANGED = "the cursor was taken over or changed; subscribe again"


class Cursor:
    """Its lease runs from when the consumer was last heard. It moves in memory between saves."""

    observer: Observer

    def __init__(self, runtime: Runtime, feed: Feed, subscription: Subscription) -> None:
        self._runtime = runtime
        self._feed = feed
        self._subscription = subscription
        self._expires_at = runtime.now() + runtime.lease_seconds
        self._saved_at = -math.inf
        self._saved_position = 0

    def heard(self) -> None:
        self._expires_at = self._runtime.now() + self._runtime.lease_seconds

    def advance(self, position: int) -> None:
        self.observer = cursors.advance(self.observer, position)

    async def acquire(self) -> bool:
        """Register the observer if it is new, and take its cursor if that is free."""
        runtime, subscription = self._runtime, self._subscription
        while True:
            stored = await runtime.guard(runtime.store.observers(subscription.observer_id))
            if not stored:
                undone = not await self._feed.still_has(min(subscription.last_position, INT63))
                new = cursors.register(subscription, await self._feed.bounds(), undone)
                await runtime.guard(runtime.store.save_observer(new))
                continue
            mine = cursors.acquire(stored[0], subscription, self._lapsed_by())
            if mine is None or self._lapsed_by() >= self._expires_at:
                return False
            if await self._try_save(mine):
                return True

    async def keep(self) -> None:
        """Save if the lease needs renewing, or if the cursor has been ahead for a while."""
        runtime, now = self._runtime, self._runtime.now()
        if self._lapsed_by() >= self._expires_at:
            message = "the consumer was silent for a whole lease; subscribe again"
            raise Refusal(Cause.CURSOR_LOST, message)
        renewable = self._expires_at - self.observer.expires_at >= runtime.lease_seconds / 6
        ahead = self.observer.position != self._saved_position
        overdue = ahead and now >= self._saved_at + runtime.poll_interval / 10
        if renewable or overdue or now >= self.observer.expires_at:
            await self.save(self.observer)

    async def save(
        self, observer: Observer, dead: DeadDelivery | None = None, settled: int | None = None
    ) -> None:
        if not await self._try_save(observer, dead, settled):
            raise Refusal(Cause.CURSOR_LOST, _CHANGED)

    async def check(self) -> None:
        """Notice an operator's change without waiting for the next save."""
        stored = await self._runtime.guard(self._runtime.store.observers(self.observer.id))
        hurried = cursors.retry_now(self.observer)
        if [_progress(each) for each in stored] == [_progress(hurried)]:
            self.observer = hurried
        elif not stored or stored[0].revision != self.observer.revision:
            raise Refusal(Cause.CURSOR_LOST, _CHANGED)

    async def release(self) -> None:
        """Let a standby take over at once. If that fails, the lease runs out by itself."""
        self._expires_at = 0.0
        with suppress(Refusal):
            await self._try_save(replace(self.observer, consumer_id=""))

    def _lapsed_by(self) -> float:
        """Now, but a jump of the clock ends no lease before its holder could have renewed it."""
        runtime = self._runtime
        return runtime.now() - runtime.clock.skipped(runtime.lease_seconds)

    async def _try_save(
        self, observer: Observer, dead: DeadDelivery | None = None, settled: int | None = None
    ) -> bool:
        runtime, follows = self._runtime, observer.expires_at
        observer = replace(observer, revision=observer.revision + 1, expires_at=self._expires_at)
        fenced = replace(observer, follows=follows)
        saved = await runtime.guard(runtime.store.save_observer(fenced, dead=dead, settled=settled))
        if saved:
            self.observer = observer
            self._saved_at, self._saved_position = runtime.now(), observer.position
        return saved


def _progress(observer: Observer) -> tuple[int, str, int, int, float]:
    return (
        observer.revision,
        observer.consumer_id,
        observer.position,
        observer.failures,
        observer.retry_at,
    )
