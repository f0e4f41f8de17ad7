"""Adds what this broker has counted to the store's trends, and deletes their old buckets.

Jobs never wait for this, so a broker that crashes loses what it counted since its last write.
"""

import asyncio
import uuid
from collections import deque
from contextlib import suppress

from wakeline_broker.contract import Activity, Trends
from wakeline_broker.core import trends
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.runtime import Runtime

_PAUSE = 5.0
_LONGEST_PAUSE = 60.0
_NAMES_PER_PAUSE = 100
"""The pause grows with the names that were busy, so that writing takes a fixed share of time."""
_COUNTS_PER_COMMIT = 200
_TRIM_EVERY = 60.0
_TRIM_BUCKETS = 2000
_CLOSING_SECONDS = 2.0


class TrendWriter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # A write can time out on a sound store, and charts are no reason to turn jobs away.
        self._guard = runtime.health.guard_read
        self._id = uuid.uuid4().hex
        self._written = 0
        # The first may be stored already, so it is sent again unchanged and with the same number.
        self._unwritten: deque[list[tuple[trends.Moment, Activity]]] = deque()

    async def run(self) -> None:
        runtime = self._runtime
        pause = shortest = min(_PAUSE, 5 * runtime.poll_interval)
        trimmed_at = runtime.clock.monotonic()
        while True:
            await asyncio.sleep(pause)
            with suppress(Refusal):
                names = await self.write()
                pause = min(_LONGEST_PAUSE, shortest * (1 + names // _NAMES_PER_PAUSE))
            if runtime.clock.monotonic() >= trimmed_at + _TRIM_EVERY:
                trimmed_at = runtime.clock.monotonic()
                with suppress(Refusal):
                    await self.trim()

    async def write(self) -> int:
        """Gives the number of queues and names that had something new."""
        runtime, store = self._runtime, self._runtime.store
        if not isinstance(store, Trends):
            runtime.stats.recent.take()
            return 0
        if not runtime.health.ready:
            return 0
        await self._send(store)
        # Those of one name go together, since they share their longer buckets.
        counted = sorted(runtime.stats.recent.take().items(), key=lambda each: each[0][1:])
        for start in range(0, len(counted), _COUNTS_PER_COMMIT):
            self._unwritten.append(counted[start : start + _COUNTS_PER_COMMIT])
        await self._send(store)
        return len({moment[1:] for moment, _ in counted})

    async def trim(self) -> None:
        if isinstance(store := self._runtime.store, Trends):
            for step, kept in trends.KEPT.items():
                cutoff = self._runtime.clock.ago(kept + step)
                while await self._guard(store.trim_activity(step, cutoff, _TRIM_BUCKETS)):
                    await asyncio.sleep(0.01)  # Lets the jobs' writes in between.

    async def close(self) -> None:
        """Call this once `run` has ended."""
        with suppress(Refusal, TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self.write()

    async def _send(self, store: Trends) -> None:
        while self._unwritten:
            buckets, now = trends.buckets(self._unwritten[0]), self._runtime.now()
            await self._guard(store.add_activity(self._id, self._written + 1, buckets, now))
            self._written += 1
            self._unwritten.popleft()
