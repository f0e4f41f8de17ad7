"""Waits that stay in the worker. One ends when an entry can go on, or its job should suspend."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from wakeline_broker.contract import Fence, Watched
from wakeline_broker.shell.hints import Work
from wakeline_broker.shell.journals.blocking import Blocking
from wakeline_broker.shell.journals.entries import JournalWriter
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.wakeup import Wakeup
from wakeline_broker.shell.writing.group_commit import GroupCommit

HOLD_SECONDS = 1.0
"""For how long a job that only waits may keep its lease."""
_TIMEOUT_MARGIN = 0.25
"""The time in which a wait is credited to its lease's timeout, or its suspension is reported."""


class Seen(NamedTuple):
    """With nothing set, a newer watch has replaced it."""

    ready: Sequence[int] = ()
    suspend: bool = False
    lost: bool = False


class Watches:
    def __init__(self, runtime: Runtime, journals: JournalWriter) -> None:
        self._runtime = runtime
        self._journals = journals
        self._blocking = Blocking(runtime, journals)
        self._looks = GroupCommit(runtime.health, self._look)
        self._credits = GroupCommit(runtime.health, self._credit)
        self._latest: dict[Fence, Wakeup] = {}

    async def watch(
        self, fence: Fence, positions: Sequence[int], *, worker_full: bool, busy: bool
    ) -> Seen:
        if older := self._latest.get(fence):
            older.fire()
        news = self._latest[fence] = Wakeup()
        try:
            with self._runtime.hints.on_job(fence.seq, news), ExitStack() as stack:
                return await self._watch(fence, positions, news, stack, worker_full, busy)
        finally:
            if self._latest.get(fence) is news:
                del self._latest[fence]

    async def _watch(
        self,
        fence: Fence,
        positions: Sequence[int],
        news: Wakeup,
        stack: ExitStack,
        worker_full: bool,
        busy: bool,
    ) -> Seen:
        runtime, began, first = self._runtime, self._runtime.now(), True
        while self._latest.get(fence) is news:
            [lease] = await self._looks.submit([(fence, positions)])
            if lease is None:
                return Seen(lost=True)
            if first and not busy:
                first = False
                self._prepare(fence, lease, news, stack, worker_full, began)
            now = runtime.now()
            if ready := [position for position, at in lease.ready_at.items() if at <= now]:
                return Seen(ready)
            ready_at = min(lease.ready_at.values(), default=math.inf)
            suspend_at = math.inf if busy else _held_until(lease, began, ready_at)
            if not busy and suspend_at > now:
                blocks_from = await self._blocking.starts_at(fence.worker_id, lease, worker_full)
                suspend_at = min(suspend_at, blocks_from)
            if suspend_at <= (now := runtime.now()):
                return Seen(suspend=self._latest.get(fence) is news)
            await news.wait(min(ready_at - now, suspend_at - now, runtime.poll_interval))
        return Seen()

    def _prepare(
        self,
        fence: Fence,
        lease: Watched,
        news: Wakeup,
        stack: ExitStack,
        worker_full: bool,
        began: float,
    ) -> None:
        """Listen for jobs that the lease may keep out, and see that the wait is not timed."""
        runtime = self._runtime

        def hear(work: Work | None) -> None:
            if worker_full or work is None or any(queue == lease.queue for queue, _ in work):
                news.fire()

        if worker_full or lease.limited:
            stack.enter_context(runtime.hints.on_work(hear))
        if lease.timeout_at is not None:
            stack.callback(lambda: self._credits.submit([(fence, runtime.now() - began)]))

    async def _look(self, watches: list[tuple[Fence, Sequence[int]]]) -> list[Watched | None]:
        return await self._runtime.guard(self._journals.store.watch(watches))

    async def _credit(self, waits: list[tuple[Fence, float]]) -> list[None]:
        totals: dict[Fence, float] = {}
        for fence, seconds in waits:
            totals[fence] = totals.get(fence, 0.0) + seconds
        await self._runtime.guard(self._journals.store.put_off_timeouts(list(totals.items())))
        return [None] * len(waits)


def _held_until(lease: Watched, began: float, ready_at: float) -> float:
    until = began + HOLD_SECONDS
    if lease.timeout_at is not None:
        until = min(until, lease.timeout_at - _TIMEOUT_MARGIN)
    return began if lease.only_sleeps and ready_at > until else until
