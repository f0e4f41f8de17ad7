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
from wakeline_broker.core.refusal import Cause, Refusal, no_such_job
from wakeline_broker.shell.live_output.emitting import output_store, output_topic
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.wakeup import Wakeup
from wakeline_broker.shell.writing.group_commit import GroupCommit

# A shared read has only a little for each reader. One that is further behind then reads alone.
_SHARED_BYTES = 8 * 1024
_PAGE_BYTES = 256 * 1024
# Other brokers' hints can come without pause, and each asks for a sweep.
_SHORTEST_REST_SECONDS = 0.02
_REST_PER_SWEEP = 20

_Pages = list[OutputPage | None]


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
        self._runtime = runtime
        self._followed: dict[int, _Followed] = {}
        self._shared_reads = GroupCommit(runtime.health, self._read_shared)
        self._unread: dict[OutputCursor, asyncio.Future[_Pages]] = {}
        self._hinted = Wakeup()
        self._sweeping = False

    async def page(self, job: Job, after: int) -> OutputPage:
        """What follows a position just now. It has an item unless there are no more."""
        output_store(self._runtime)
        cursor = OutputCursor(job.seq, after)
        if cursor not in self._unread:
            self._unread[cursor] = self._shared_reads.submit([cursor], _SHARED_BYTES)
            # A read that fails before it begins must not be joined by later readers.
            self._unread[cursor].add_done_callback(lambda read: self._forget(cursor, read))
        [page] = await asyncio.shield(self._unread[cursor])
        if page and page.more and not page.items:
            [page] = await self._read_alone(cursor)
        if page is None:
            raise no_such_job(job.id)
        if after > page.last:
            message = (
                f"after is {after:,}, but job {job.id} has emitted only {page.last:,} items; if "
                "the store has lost some in a failover or a restore, read again from the start"
            )
            raise Refusal(Cause.WRONG_STATE, message, field="after")
        return page

    async def follow(self, job: Job, after: int) -> AsyncGenerator[OutputPage, None]:
        """A first page at once, even if it is empty, and then each until the job has ended."""
        woken, first = asyncio.Event(), True
        with self._following(job.seq, woken) as followed:
            while True:
                woken.clear()
                page = await self.page(job, after)
                after += len(page.items)
                followed.last = max(followed.last, page.last)
                if page.items or page.ended or first:
                    yield page
                if page.ended:
                    return
                more, first = page.more, False
                del page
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

    async def _read_shared(self, cursors: list[OutputCursor]) -> _Pages:
        # Whoever comes from now on may have been woken by a commit that this read will miss.
        for cursor in cursors:
            self._unread.pop(cursor, None)
        store = output_store(self._runtime)
        return await self._runtime.guard(
            store.read_output(cursors, _SHARED_BYTES, at_least_one=False)
        )

    def _forget(self, cursor: OutputCursor, read: asyncio.Future[_Pages]) -> None:
        if self._unread.get(cursor) is read:
            del self._unread[cursor]

    async def _read_alone(self, cursor: OutputCursor) -> _Pages:
        runtime, store = self._runtime, output_store(self._runtime)
        return await runtime.transfer(
            lambda: store.read_output([cursor], _PAGE_BYTES, at_least_one=True)
        )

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
