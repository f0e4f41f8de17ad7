"""The waits that running jobs have open at this broker, and which of them are deadlocked."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from wakeline_broker.contract import FlowControl, Graphs, Job, State
from wakeline_broker.core import limits
from wakeline_broker.core.deadlocks import Facts, Wait, deadlocks
from wakeline_broker.shell.runtime import Runtime

# Waits that ask within this time share one search.
_FRESH_SECONDS = 0.5
# A search reads the parents of this many jobs at most, and one page of them for each.
_MOST_CHILDREN = 100
_PAGE_BYTES = 1024 * 1024


class HandlerWaits:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: set[Wait] = set()
        self._turn = asyncio.Lock()
        self._verdicts: dict[Wait, str] = {}
        self._searched_at = 0.0

    @contextmanager
    def during(self, wait: Wait) -> Iterator[None]:
        self._open.add(wait)
        try:
            yield
        finally:
            self._open.remove(wait)
            self._verdicts.pop(wait, None)

    async def deadlock(self, wait: Wait, awaited: Job) -> str:
        """What keeps the job of an open wait from ever ending, or nothing."""
        running = awaited.state is State.LEASED
        if running and not any(awaited.id in each.blocked for each in self._open):
            return ""
        runtime = self._runtime
        async with self._turn:
            if wait not in self._verdicts or runtime.now() - self._searched_at > _FRESH_SECONDS:
                waits = set(self._open)
                facts = await runtime.operator_read(lambda: self._read_facts(waits))
                # A wait that has ended meanwhile holds nothing.
                waits &= self._open
                self._verdicts = dict.fromkeys(waits, "") | deadlocks(waits, facts)
                self._searched_at = runtime.now()
            return self._verdicts[wait]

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
        workers = await store.workers(self._runtime.now())
        return Facts(jobs, parents, {queue.name: queue.limits for queue in queues}, workers)

    async def _load(self, ids: set[str]) -> dict[str, Job]:
        listed, jobs = list(ids), []
        for start in range(0, len(listed), limits.BATCH):
            jobs += await self._runtime.store.load(ids=listed[start : start + limits.BATCH])
        return {job.id: job for job in jobs}
