"""The last ten minutes, for the charts. All of it comes from the store, so every broker counts.

The store is read only while someone looks. Outcomes are summed from the feed, each stretch once.
The feed does not say how long jobs waited, so the age of each queue's oldest due job is sampled.
"""

import asyncio
import math
from collections import Counter
from typing import NamedTuple

from wakeline_broker.access import Principal
from wakeline_broker.contract import FAILED, HistoryPolicy, Reason, Surveys
from wakeline_broker.core.machine import TRANSITIONS
from wakeline_broker.shell.broker import Broker

STEP = 10
STEPS = 60

_STRETCHES = 10_000
# An attempt has failed if it ended for a reason for which its job can fail.
_SERIES = {Reason.SUCCEEDED: "succeeded"} | {
    reason: "failed" for (_, reason), states in TRANSITIONS.items() if states & FAILED
}


class Trend(NamedTuple):
    values: list[float | None]
    """One for each step, oldest first. None where it is not known."""
    missing: str = ""
    """Why there are none."""


class Trends:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._runtime = broker.runtime
        self._waits: dict[int, dict[str, float]] = {}
        self._reading = asyncio.Lock()
        # The counts cover the positions above `_low` up to `_high`, and the time since `_since`.
        self._counts: Counter[tuple[str, int]] = Counter()
        self._low = self._high = 0
        self._since = -math.inf

    async def seen_by(self, viewer: Principal) -> dict[str, Trend]:
        steps, store = await self._sample(), self._runtime.store

        def longest(waits: dict[str, float]) -> float:
            return max((waits[queue] for queue in waits if viewer.reaches(queue)), default=0.0)

        waiting = Trend([longest(self._waits[s]) if s in self._waits else None for s in steps])
        if store.history_policy is HistoryPolicy.OFF:
            missing = "History is off. Start the broker with --history transitions to see this."
        elif viewer.queues is not None:
            missing = "This chart covers every queue, and you may view only some."
        elif not isinstance(store, Surveys):
            missing = "This store cannot sum up its feed."
        else:
            async with self._reading:
                await self._catch_up(store)
            return {name: self._series(name) for name in _SERIES.values()} | {"waiting": waiting}
        return dict.fromkeys(_SERIES.values(), Trend([], missing)) | {"waiting": waiting}

    def _series(self, name: str) -> Trend:
        steps = _steps(self._runtime.now())
        return Trend([self._counts[name, s] if s * STEP > self._since else None for s in steps])

    async def _sample(self) -> range:
        """Gives the steps up to the one that was sampled, which may have ended meanwhile."""
        runtime, now = self._runtime, self._runtime.now()
        oldest = await runtime.operator_read(lambda: runtime.store.oldest_due(now))
        steps = _steps(now)
        self._waits = {step: waits for step, waits in self._waits.items() if step >= steps[0]}
        waits = self._waits.setdefault(steps[-1], {})
        waits |= {queue: max(now - due, waits.get(queue, 0.0)) for queue, due in oldest.items()}
        return steps

    async def _catch_up(self, store: Surveys) -> None:
        """Read what is new or, if that is all, go further back. The work in one call is bounded."""
        feed, operator_read = await self._broker.feed.bounds(), self._runtime.operator_read
        start = _steps(self._runtime.now())[0]
        stretches = await operator_read(lambda: store.stretches(self._high, feed.head, _STRETCHES))
        if stretches and (len(stretches) == _STRETCHES or feed.after > self._high):
            self._counts.clear()  # Some are missing in between, so start again from the head.
            self._low, self._since = stretches[-1].last - stretches[-1].size, stretches[-1].time
        elif feed.after > self._high:  # Retention took it all.
            self._low, self._since = feed.head, self._runtime.now()
        elif self._since >= start * STEP and self._low > feed.after:
            if older := await operator_read(lambda: store.stretches(0, self._low, _STRETCHES)):
                self._low, self._since = older[-1].last - older[-1].size, older[-1].time
            if len(older) < _STRETCHES:
                self._low = feed.after
            stretches += older
        if not self._low:
            self._since = -math.inf
        self._high = feed.head
        for stretch in stretches:
            if name := _SERIES.get(stretch.reason):
                self._counts[name, int(stretch.time // STEP)] += stretch.size
        self._counts = Counter({key: n for key, n in self._counts.items() if key[1] >= start})


def _steps(now: float) -> range:
    current = int(now // STEP)
    return range(current - STEPS + 1, current + 1)
