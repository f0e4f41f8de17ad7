"""Keeps the broker's time with the date, and softens the date's jumps.

After a jump back the time goes on, as `core/dates.py` describes. A jump forwards is followed: it is
usually true, as after a suspended machine wakes, and between two runs it looks like any pause.
It is treated as an outage, which costs nobody a lease.
"""

import asyncio
import logging
import math
from contextlib import suppress

from wakeline_broker.contract import ClockMark, ClockMemory, SharedClock
from wakeline_broker.core import dates
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.runtime import Runtime

log = logging.getLogger("wakeline.broker")


class Timekeeper:
    def __init__(self, runtime: Runtime) -> None:
        store, lease = runtime.store, runtime.lease_seconds
        self._runtime = runtime
        self._memory = store if isinstance(store, ClockMemory) else None
        self._interval = min(runtime.poll_interval, lease / 6)
        self._tolerance = min(0.25, lease / 10)
        self._staleness = lease / 3 + 2 * self._interval
        self._stored_level_at = 0.0
        self._level_at = 0.0
        self._marked_at = -math.inf
        self._uncredited: list[tuple[float, float]] = []

    async def start(self) -> None:
        """Go on from where the store's last broker was. Writes nothing."""
        await self._settle(starting=True)

    async def run(self) -> None:
        while True:
            with suppress(Refusal):
                await self._runtime.guard(self._keep())
            await asyncio.sleep(self._interval)

    async def follow(self) -> None:
        """Instead of `run`, beside the store's brokers: take the time from them."""
        while True:
            await asyncio.sleep(5 * self._runtime.poll_interval)
            with suppress(Refusal):
                await self._runtime.guard(self.start())
            self._uncredited.clear()

    async def _keep(self) -> None:
        clock = self._runtime.clock
        drift = await self._drift()
        mark_is_due = clock.monotonic() >= self._marked_at + self._runtime.lease_seconds / 3
        if abs(drift) <= self._tolerance and not mark_is_due:
            clock.set(drift)
            return
        await self._settle(starting=False)
        if self._memory:
            await self._record(self._memory)

    async def _settle(self, *, starting: bool) -> None:
        clock = self._runtime.clock
        # In this order: a mark that was made after a jump must not meet a date from before it.
        mark = await self._memory.clock_mark() if self._memory else None
        drift = await self._drift()
        before, lead = clock.now(), clock.lead()
        if mark:
            self._level_at = dates.level_at(
                mark,
                clock.date() + drift,
                -math.inf if starting else before,
                news=mark.level_at != self._stored_level_at,
                tolerance=self._tolerance,
                staleness=self._staleness,
            )
            self._stored_level_at = mark.level_at
        clock.set(drift, self._level_at)
        if starting:
            if mark and clock.now() > mark.reached + self._staleness:
                self._uncredited.append((mark.reached, clock.now()))
        elif clock.now() > before + self._tolerance:
            self._skip(before, clock.now())
        if clock.lead() > lead + 1:
            log.warning(
                "the clock has gone back, so Wakeline's time is %.0f s ahead of it; "
                "it runs a tenth slower until they agree",
                clock.lead(),
            )

    async def _drift(self) -> float:
        clock, store = self._runtime.clock, self._runtime.store
        return await clock.drift(store.time if isinstance(store, SharedClock) else None)

    def _skip(self, since: float, until: float) -> None:
        runtime = self._runtime
        runtime.clock.note_skip(until - since)
        if self._memory:
            self._uncredited.append((since, until))
        if until - since > runtime.lease_seconds / 3:
            log.warning("the clock has jumped %.0f s forwards", until - since)
            runtime.health.steady_from_now()
            runtime.health.faulted.fire()  # The probe lists this broker's workers anew.

    async def _record(self, memory: ClockMemory) -> None:
        runtime = self._runtime
        started = runtime.clock.monotonic()
        with runtime.health.watch():
            for since, until in self._uncredited:
                await memory.extend_timeouts(since, until)
            mark = ClockMark(runtime.now(), self._level_at)
            if await memory.save_clock_mark(mark, self._stored_level_at):
                self._stored_level_at, self._marked_at = mark.level_at, started
        # Each is credited again for a while, for claims that were under way at the jump.
        recent = runtime.now() - runtime.lease_seconds / 3
        self._uncredited = [skip for skip in self._uncredited if skip[1] > recent]
