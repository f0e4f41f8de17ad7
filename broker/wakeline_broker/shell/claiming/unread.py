"""Offers the jobs that some worker could not read to the workers that can."""

import asyncio
import math

from msgspec.structs import replace

from wakeline_broker.contract import Declaration, Needs, Unread
from wakeline_broker.core.queue_picker import QueuePicker
from wakeline_broker.core.waiting import may_read
from wakeline_broker.shell.claiming.leasing import WorkerKind
from wakeline_broker.shell.runtime import Runtime


class UnreadJobs:
    """Asks the store at most once a poll, for all workers. Most of the time there are none."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store if isinstance(runtime.store, Needs) else None
        self._reading = asyncio.Lock()
        self._found: list[Unread] = []
        self._read_at = -math.inf

    def forget(self) -> None:
        self._read_at = -math.inf

    async def include(self, kind: WorkerKind, picker: QueuePicker) -> WorkerKind:
        """What such workers claim as, to take the unread jobs that they can read with the others.

        The picker learns of those jobs' queues, which no other poll would show.
        """
        if self._store is None or not (found := await self._look(self._store)):
            return kind
        declared = {each.name: each for each in kind.declarations}
        extra: dict[Declaration, None] = {}
        for queue, name, needs in found:
            if name in declared and may_read(kind.reads, needs):
                extra[replace(declared[name], name=self._store.unread_name(name, needs))] = None
                picker.add(queue, self._runtime.now())
        return kind._replace(declarations=(*kind.declarations, *extra))

    async def _look(self, store: Needs) -> list[Unread]:
        runtime = self._runtime
        async with self._reading:
            if runtime.clock.monotonic() - self._read_at >= runtime.poll_interval:
                self._read_at = runtime.clock.monotonic()
                self._found = await runtime.guard(store.unread())
            return self._found
