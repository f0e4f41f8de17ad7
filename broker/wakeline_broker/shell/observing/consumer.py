"""Delivers to one consumer of a named observer, for as long as its stream lasts."""

import math
from collections.abc import Sequence
from typing import Protocol

from msgspec.structs import replace

from wakeline_broker.contract import DeadDelivery, Failure, LostRange, Transition
from wakeline_broker.core import cursors
from wakeline_broker.core.cursors import Subscription
from wakeline_broker.core.refusal import violation
from wakeline_broker.shell.observing.cursor import Cursor
from wakeline_broker.shell.observing.feed import Feed
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.wakeup import Wakeup


class Send(Protocol):
    async def __call__(
        self, active: bool, transitions: Sequence[Transition] = (), lost: LostRange | None = None
    ) -> None: ...


class Consumer:
    """`run` delivers, one batch at a time. `hear` and `close` pass on what the client says."""

    def __init__(self, runtime: Runtime, feed: Feed, subscription: Subscription) -> None:
        self._runtime = runtime
        self._feed = feed
        self._retry = subscription.retry
        self._last_position = subscription.last_position
        self._cursor = Cursor(runtime, feed, subscription)
        self._tick = min(runtime.poll_interval, runtime.lease_seconds / 6)
        self._committed = Wakeup()
        self._heard = Wakeup()
        self._replay_at = -math.inf
        self._closed = False
        self._unanswered = 0
        self._handled = 0
        self._failure: Failure | None = None

    def hear(self, handled: int, failure: Failure | None) -> None:
        answered = handled + (failure is not None)
        if answered > self._unanswered:
            message = f"the request answers {answered} transitions, but {self._unanswered} await it"
            raise violation("handled", message)
        self._unanswered = 0 if failure else self._unanswered - handled
        self._handled += handled
        self._failure = self._failure or failure
        self._cursor.heard()
        self._heard.fire()

    def last_attempts(self, batch: Sequence[Transition]) -> int:
        return cursors.last_attempts(self._cursor.observer, self._retry, batch) if batch else 0

    def close(self) -> None:
        self._closed = True
        self._heard.fire()
        self._committed.fire()

    async def run(self, send: Send) -> None:
        self._feed.require_history()
        await self._feed.recall(self._last_position)
        if not await self._cursor.acquire():
            await send(False)
            while not await self._cursor.acquire():
                await self._heard.wait(self._runtime.poll_interval)
                if self._closed:
                    return
        try:
            await send(True)
            with self._runtime.hints.on_commit(self._committed):
                while not self._closed:
                    await self._cursor.keep()
                    await self._step(send)
        except BaseException:
            self._runtime.health.spawn(self._cursor.release)
            raise
        await self._cursor.release()

    async def _step(self, send: Send) -> None:
        now = self._runtime.now()
        if now >= self._replay_at:
            await self._replay(send)
        elif now < self._cursor.observer.retry_at:
            await self._heard.wait(min(self._cursor.observer.retry_at - now, self._tick))
            if self._runtime.now() < self._cursor.observer.retry_at:
                await self._cursor.check()
        else:
            await self._follow(send)

    async def _follow(self, send: Send) -> None:
        runtime, cursor = self._runtime, self._cursor
        batch = await self._feed.read(cursor.observer.position, cursor.observer.filter)
        if batch.lost:
            await send(True, lost=batch.lost)
            cursor.advance(batch.position if batch.lost.rewound else batch.lost.last)
            await cursor.save(replace(cursor.observer, lost=batch.lost))
        if await self._deliver(send, batch.transitions, in_order=True):
            cursor.advance(batch.position)
            await self._feed.pause(self._committed, batch, self._tick)
        elif self._failure:
            failed = batch.transitions[self._handled]
            observer, dead = cursors.fail(
                cursor.observer, failed, self._failure, self._retry, runtime.now(), runtime.chance()
            )
            await cursor.save(observer, dead=dead)

    async def _replay(self, send: Send) -> None:
        runtime, cursor = self._runtime, self._cursor
        found = runtime.store.dead_deliveries(cursor.observer.id, 0, 1, only_replaying=True)
        transitions = [dead.transition for dead in await runtime.guard(found)]
        if not transitions:
            self._replay_at = runtime.now() + runtime.poll_interval
        elif await self._deliver(send, transitions, in_order=False):
            await cursor.save(cursor.observer, settled=transitions[0].position)
        elif self._failure:
            again = DeadDelivery(transitions[0], self._failure, runtime.now())
            await cursor.save(cursor.observer, dead=again)

    async def _deliver(self, send: Send, batch: Sequence[Transition], *, in_order: bool) -> bool:
        """Send a batch and wait for its answers. True if all of it was handled."""
        self._unanswered, self._handled, self._failure = len(batch), 0, None
        if batch:
            await send(True, batch)
        while True:
            if in_order and self._handled:
                self._cursor.advance(batch[self._handled - 1].position)
            if self._closed or not self._unanswered:
                return self._handled == len(batch)
            await self._cursor.keep()
            await self._heard.wait(self._tick)
