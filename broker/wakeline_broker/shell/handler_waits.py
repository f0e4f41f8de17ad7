"""The waits that running jobs have open at this broker, and which of them are deadlocked."""

import asyncio
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from wakeline_broker.contract import FlowControl, Graphs, Job, State
from wakeline_broker.core import limits
from wakeline_broker.core.deadlocks import Facts, Wait, deadlocks
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.maintenance.worker_registry import WorkerRegistry
from wakeline_broker.shell.runtime import Runtime

# Waits that ask within this time share one search.
_FRESH_SECONDS = 0.5
# Searches that find nothing take at most this share of the time.
_BUSY_SHARE = 0.1
# A client allows a poll 5 s more than it asked for.
_LONGEST_SEARCH = 3.0
# A search reads the parents of this many jobs at most, and one page of them for each.
_MOST_CHILDREN = 100
_PAGE_BYTES = 1024 * 1024


class HandlerWaits:
    def __init__(self, runtime: Runtime, workers: WorkerRegistry) -> None:
        self._runtime = runtime
        self._workers = workers
        self._open: set[Wait] = set()
        self._blocked: Counter[str] = Counter()
        self._turn = asyncio.Lock()
        self._verdicts: dict[Wait, str] = {}
        self._fresh_until = self._rests_until = -math.inf

    @contextmanager
    def during(self, wait: Wait) -> Iterator[None]:
        self._open.add(wait)
        self._blocked.update(wait.blocked)
        try:
            yield
        finally:
            self._open.remove(wait)
            self._verdicts.pop(wait, None)
            for job_id in wait.blocked:
                self._blocked[job_id] -= 1
                if not self._blocked[job_id]:
                    del self._blocked[job_id]

    async def deadlock(self, wait: Wait, awaited: Job) -> str:
        """What keeps the job of an open wait from ever ending, or nothing.

        Nothing is always a safe answer, since the wait asks again after its next poll.
        """
        if awaited.state is State.LEASED and awaited.id not in self._blocked:
            return ""
        with suppress(Refusal, TimeoutError):
            async with asyncio.timeout(_LONGEST_SEARCH), self._turn:
                now, verdict = self._runtime.clock.monotonic(), self._verdicts.get(wait)
                if not verdict and now < self._rests_until:
                    return ""
                if verdict is None or now > self._fresh_until:
                    await self._search()
                return self._verdicts[wait]
        return ""

    async def _search(self) -> None:
        runtime, waits = self._runtime, set(self._open)
        began = runtime.clock.monotonic()
        try:
            facts = await runtime.operator_read(lambda: self._read_facts(waits))
            waits &= self._open  # A wait that has ended meanwhile holds nothing.
            self._verdicts = dict.fromkeys(waits, "") | deadlocks(waits, facts)
            self._fresh_until = runtime.clock.monotonic() + _FRESH_SECONDS
        finally:
            self._rests_until = began + (runtime.clock.monotonic() - began) / _BUSY_SHARE

    async def _read_facts(self, waits: set[Wait]) -> Facts:
        store = self._runtime.store
        jobs = await self._load({each for wait in waits for each in (wait.awaited, *wait.blocked)})
        parents: dict[str, list[str]] = {}
        children = [job for job in jobs.values() if job.state is State.AWAITING_PARENT]
        while children and len(parents) < _MOST_CHILDREN and isinstance(store, Graphs):
            child = children.pop()
            page = await store.parents(child.id, 0, limits.BATCH, _PAGE_BYTES)
            parents[child.id] = [parent.job_id for parent in page]
            found = await self._load(set(parents[child.id]) - jobs.keys())
            children += [job for job in found.values() if job.state is State.AWAITING_PARENT]
            jobs |= found
        queues = await store.queues() if isinstance(store, FlowControl) else []
        # A successor's slots will be free, whatever still holds those of the worker that left.
        coming = [replace(each, concurrency=0) for each in self._workers.restarting()]
        workers = [*await store.workers(self._runtime.now()), *coming]
        return Facts(jobs, parents, {queue.name: queue.limits for queue in queues}, workers)

    async def _load(self, ids: set[str]) -> dict[str, Job]:
        listed, jobs = list(ids), []
        for start in range(0, len(listed), limits.BATCH):
            jobs += await self._runtime.store.load(ids=listed[start : start + limits.BATCH])
        return {job.id: job for job in jobs}
