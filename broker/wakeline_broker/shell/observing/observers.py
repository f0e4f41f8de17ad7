"""What operators see of named observers, and do to them."""

from typing import NamedTuple

from msgspec.structs import replace

from wakeline_broker.contract import DeadDelivery, Observer
from wakeline_broker.core import cursors
from wakeline_broker.core.refusal import Cause, Refusal, invalid, no_such
from wakeline_broker.shell.observing.feed import Feed
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.resends import done_before


class ObserverView(NamedTuple):
    observer: Observer
    lag: int


class Observers:
    def __init__(self, runtime: Runtime, feed: Feed) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._feed = feed

    async def all(self) -> list[ObserverView]:
        observers = sorted(
            await self._runtime.operator_read(self._store.observers), key=lambda o: o.id
        )
        feed, now = await self._feed.bounds(), self._runtime.now()
        lags = await self._feed.lags([observer.position for observer in observers], feed.head)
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

    async def dead_deliveries(self, observer_id: str, after: int, limit: int) -> list[DeadDelivery]:
        await self._get(observer_id)
        return await self._runtime.operator_read(
            lambda: self._store.dead_deliveries(observer_id, after, limit)
        )

    async def replay(self, actor: str, observer_id: str, position: int | None) -> int:
        if receipt := done_before("observer.replay", observer_id):
            return receipt.count
        await self._get(observer_id)
        detail = f"position {position}" if position else "all"
        audit = self._runtime.audit(actor, "observer.replay", observer_id, detail)
        return await self._runtime.guard(self._store.replay(observer_id, position, audit))

    async def reset(self, actor: str, observer_id: str, after: int | None, from_start: bool) -> int:
        if done_before("observer.reset", observer_id):
            return (await self._get(observer_id)).position
        feed = await self._feed.bounds()
        if after is None:
            after = feed.after if from_start else feed.head
        elif not feed.after <= after <= feed.head:
            raise invalid("after", after, f"a retained position, from {feed.after} to {feed.head}")
        else:
            after = await self._feed.place(after)
        while True:
            observer = await self._get(observer_id)
            detail = f"from position {observer.position} to {after}"
            audit = self._runtime.audit(actor, "observer.reset", observer_id, detail)
            moved = cursors.reset(observer, after)
            if await self._runtime.guard(self._store.save_observer(moved, audit=audit)):
                return after

    async def remove(self, actor: str, observer_id: str) -> None:
        while not done_before("observer.remove", observer_id):
            observer = await self._get(observer_id)
            if consumer_id := cursors.holder(observer, self._runtime.now()):
                message = (
                    f"observer {observer_id!r} is in use by {consumer_id!r}, which would register "
                    "it again; stop that first"
                )
                raise Refusal(Cause.WRONG_STATE, message, field="observer_id")
            audit = self._runtime.audit(actor, "observer.remove", observer_id)
            if await self._runtime.guard(self._store.remove_observer(observer, audit)):
                return

    async def _get(self, observer_id: str) -> Observer:
        found = await self._runtime.guard(self._store.observers(observer_id))
        if not found:
            raise no_such("observer", "observer_id", observer_id)
        return found[0]
