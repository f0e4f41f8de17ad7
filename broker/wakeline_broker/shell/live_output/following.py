"""Gives a job's live output to its readers, each at its own pace.

Nothing is queued for a reader: it reads its next page from the store once it has taken the last.
So a slow one holds one page, and holds up nobody. Readers that have caught up sleep until a hint
wakes them, and those that wake together share one read, whichever jobs they follow.
"""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from wakeline_broker.contract import Job, OutputCursor, OutputPage
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.live_output.emitting import output_store, output_topic
from wakeline_broker.shell.live_output.pages import OutputPages
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.wakeup import Wakeup

# Other brokers' hints can come without pause, and each asks for a sweep.
_SHORTEST_REST_SECONDS = 0.02
_REST_PER_SWEEP = 20


@dataclass
class _Followed:
    readers: dict[asyncio.Event, None] = field(default_factory=dict)
    last: int = 0
    """The newest position that a reader has learnt of."""

    def wake(self) -> None:
        for reader in self.readers:
            reader.set()


class OutputReaders:
    def __init__(self, runtime: Runtime) -> None:
        self.pages = OutputPages(runtime)
        self._runtime = runtime
        self._followed: dict[int, _Followed] = {}
        self._hinted = Wakeup()
        self._sweeping = False

    async def follow(self, job: Job, after: int) -> AsyncGenerator[OutputPage, None]:
        """A first page at once, even if it is empty, and then each until the job has ended."""
        woken, first = asyncio.Event(), True
        with self._following(job.seq, woken) as followed:
            while True:
                woken.clear()
                page = await self.pages.read(job, after)
                after += len(page.items)
                followed.last = max(followed.last, page.last)
                if page.items or page.ended or first:
                    yield page
                if page.ended:
                    return
                more, first = page.more, False
                if not more:
                    await woken.wait()

    @contextmanager
    def _following(self, seq: int, woken: asyncio.Event) -> Iterator[_Followed]:
        followed = self._followed.setdefault(seq, _Followed())
        followed.readers[woken] = None
        if not self._sweeping:
            self._sweeping = True
            self._runtime.health.spawn(self._keep_sweeping)
        try:
            with self._runtime.hints.on_topic(output_topic(seq), woken.set):
                yield followed
        finally:
            del followed.readers[woken]
            if not followed.readers:
                del self._followed[seq]

    async def _keep_sweeping(self) -> None:
        """Finds the ends of jobs on other brokers, deletions, and items whose hints were lost."""
        runtime = self._runtime
        with runtime.hints.on_endings(self._hear_endings):
            while self._followed:
                await self._hinted.wait(runtime.poll_interval)
                started = runtime.clock.monotonic()
                with suppress(Refusal):
                    await self._sweep()
                rest = _REST_PER_SWEEP * (runtime.clock.monotonic() - started)
                await asyncio.sleep(min(max(rest, _SHORTEST_REST_SECONDS), runtime.poll_interval))
        self._sweeping = False

    async def _sweep(self) -> None:
        cursors = [OutputCursor(seq, each.last) for seq, each in self._followed.items()]
        if not cursors:
            return
        read = output_store(self._runtime).read_output(cursors, 0, at_least_one=False)
        for cursor, page in zip(cursors, await self._runtime.guard(read), strict=True):
            changed = page is None or page.ended or page.last != cursor.after
            if changed and (followed := self._followed.get(cursor.seq)):
                followed.wake()

    def _hear_endings(self, seqs: Collection[int] | None) -> None:
        if seqs is None:
            self._hinted.fire()
        for seq in filter(self._followed.__contains__, seqs or ()):
            self._followed[seq].wake()
