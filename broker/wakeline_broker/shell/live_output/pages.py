"""Reads pages of live output, so that readers who ask at the same time share the store's work."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from wakeline_broker.contract import Job, OutputCursor, OutputPage
from wakeline_broker.core.refusal import Cause, Refusal, no_such_job
from wakeline_broker.shell.live_output.emitting import output_store
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.group_commit import GroupCommit

# One query serves many places, but has only a little for each. For more, a place has its own.
_SMALL_BYTES = 8 * 1024
_LARGE_BYTES = 256 * 1024
# Fewer than the runtime's transfers, so that results never wait behind a crowd that catches up.
_LARGE_READS = 2

_Pages = list[OutputPage | None]


class _PendingReads:
    """Reads that have not begun. One that has may miss the commit that woke a later reader."""

    def __init__(self, start: Callable[[OutputCursor], asyncio.Future[_Pages]]) -> None:
        self._start = start
        self._reads: dict[OutputCursor, asyncio.Future[_Pages]] = {}

    async def join(self, cursor: OutputCursor) -> OutputPage | None:
        if (read := self._reads.get(cursor)) is None:
            read = self._reads[cursor] = self._start(cursor)
            read.add_done_callback(partial(self._forget, cursor))
        [page] = await asyncio.shield(read)
        return page

    def begin(self, cursors: Iterable[OutputCursor]) -> None:
        for cursor in cursors:
            self._reads.pop(cursor, None)

    def _forget(self, cursor: OutputCursor, read: asyncio.Future[_Pages]) -> None:
        """A read can fail before it begins, and after its readers have left."""
        if self._reads.get(cursor) is read:
            del self._reads[cursor]
        if not read.cancelled():
            read.exception()


class OutputPages:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        batches = GroupCommit(runtime.health, self._read_small)
        self._small = _PendingReads(lambda cursor: batches.submit([cursor], _SMALL_BYTES))
        self._large = _PendingReads(lambda cursor: runtime.health.start(self._read_large(cursor)))
        self._large_slots = asyncio.Semaphore(_LARGE_READS)

    async def read(self, job: Job, after: int) -> OutputPage:
        """What follows a position just now. It has an item unless there are no more."""
        output_store(self._runtime)
        cursor = OutputCursor(job.seq, after)
        page = await self._small.join(cursor)
        if page and page.more and not page.items:
            page = await self._large.join(cursor)
        if page is None:
            raise no_such_job(job.id)
        if after > page.last:
            message = (
                f"after is {after:,}, but job {job.id} has emitted only {page.last:,} items; if "
                "the store has lost some in a failover or a restore, read again from the start"
            )
            raise Refusal(Cause.WRONG_STATE, message, field="after")
        return page

    async def _read_small(self, cursors: list[OutputCursor]) -> _Pages:
        self._small.begin(cursors)
        read = output_store(self._runtime).read_output(cursors, _SMALL_BYTES, at_least_one=False)
        return await self._runtime.guard(read)

    async def _read_large(self, cursor: OutputCursor) -> _Pages:
        read = output_store(self._runtime).read_output
        async with self._large_slots:
            self._large.begin([cursor])
            return await self._runtime.transfer(
                partial(read, [cursor], _LARGE_BYTES, at_least_one=True)
            )
