"""Learns that awaited jobs have ended, at a cost that does not grow with each commit.

This broker's own commits name the jobs that they end. Another broker's hint names none, so it has
the newest few looked up, and brings forward the sweep over all of them, which otherwise runs
every poll interval.

Callers wait with long polls. The SDKs merge up to 250 waits into one `WatchJobs`.
A long wait for a workflow is a wait for its last unfinished step.
"""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.wakeup import Wakeup

_NEWEST = 100
# About a hundred times as long as it takes to look a job up.
_REST_PER_JOB = 0.0001
# Without a hint a sweep only makes up for lost ones, so among thousands of jobs it comes rarely.
_UNHINTED_REST_PER_JOB = 0.001


class EndingWatcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._awaited: dict[int, dict[asyncio.Event, None]] = {}
        self._to_check: set[int] = set()
        self._hinted = False
        self._wake = Wakeup()
        self._watching = False

    async def wait(self, seqs: Collection[int], seconds: float) -> bool:
        """True once one of these jobs has ended or is gone, even if that was before the call."""
        ended = asyncio.Event()
        for seq in seqs:
            self._awaited.setdefault(seq, {})[ended] = None
        self._to_check.update(seqs)
        self._wake.fire()
        if not self._watching:
            self._watching = True
            self._runtime.health.spawn(self._watch)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await ended.wait()
            return ended.is_set()
        finally:
            for seq in seqs:
                del self._awaited[seq][ended]
                if not self._awaited[seq]:
                    del self._awaited[seq]

    async def _watch(self) -> None:
        runtime, clock = self._runtime, self._runtime.clock
        swept_at = polled_at = clock.monotonic()
        with runtime.hints.on_endings(self._hear):
            while self._awaited:
                started = clock.monotonic()
                seqs, self._to_check = self._to_check, set()
                if started >= polled_at + runtime.poll_interval:
                    seqs.update(islice(reversed(self._awaited), _NEWEST))
                    polled_at = started
                if started >= swept_at + self._sweep_interval():
                    seqs, swept_at, self._hinted = set(self._awaited), started, False
                if seqs:
                    with suppress(Refusal):
                        self._fire(await runtime.guard(runtime.store.finished(sorted(seqs))))
                    # Leave the store to the jobs for at least half of the time.
                    await asyncio.sleep(min(clock.monotonic() - started, runtime.poll_interval))
                due_at = min(swept_at + self._sweep_interval(), polled_at + runtime.poll_interval)
                await self._wake.wait(due_at - clock.monotonic())
        self._watching = False

    def _sweep_interval(self) -> float:
        poll, jobs = self._runtime.poll_interval, len(self._awaited)
        if self._hinted:
            return min(poll, _REST_PER_JOB * jobs)
        return max(poll, _UNHINTED_REST_PER_JOB * jobs)

    def _hear(self, seqs: Iterable[int] | None) -> None:
        if seqs is not None:
            self._fire(seqs)
            return
        self._to_check.update(islice(reversed(self._awaited), _NEWEST))
        self._hinted |= len(self._awaited) > _NEWEST
        self._wake.fire()

    def _fire(self, seqs: Iterable[int]) -> None:
        for seq in filter(self._awaited.__contains__, seqs):
            for ended in self._awaited[seq]:
                ended.set()
