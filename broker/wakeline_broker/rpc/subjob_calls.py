"""The Journal stream's calls that gather, spawn and read subjobs."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from wakeline.v1 import job_pb2
from wakeline.v1 import journal_pb2 as pb
from wakeline_broker.contract import Entry, EntryKind, EntryState, Fence, NewJob
from wakeline_broker.core import journals, limits
from wakeline_broker.core.refusal import Cause, Refusal, too_large
from wakeline_broker.operations import subjobs
from wakeline_broker.rpc import job_messages, journal_messages
from wakeline_broker.rpc.journal_stream import JournalStream
from wakeline_broker.shell.writing.intake import RequestKind
from wakeline_protocol import bounds

_BYTES = 128 * 1024 * 1024
# A gather in parts may grow to any size, so like a large workflow it counts as half of what
# their line serves. That bounds the parts which a broker holds.
_IN_PARTS_BYTES = 1536 * 1024
_NEXT_PART_SECONDS = 60.0


class _Jobs:
    """The jobs of a call so far, or else why they are refused."""

    def __init__(self, stream: JournalStream) -> None:
        runtime = stream.caller.runtime
        self._reader = job_messages.BatchReader(runtime.now(), runtime.clock.at)
        self._bytes = 0
        self.read: list[NewJob] | Refusal = []

    def add(self, messages: Iterable[job_pb2.NewJob], size: int) -> None:
        if isinstance(jobs := self.read, Refusal):
            return
        self._bytes += size
        try:
            jobs += map(self._reader.read, messages)
            if len(jobs) > bounds.SUBJOBS:
                raise too_large("the gather", len(jobs), bounds.SUBJOBS, "subjobs", "split it")
            if self._bytes > _BYTES:
                raise too_large("the gather", self._bytes, _BYTES, "bytes", "split it")
        except Refusal as refusal:
            self.read = refusal.with_traceback(None)


class _Parts:
    """Hands later parts to the task of the first. Until it takes one, that holds up the stream."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[pb.Gather] = asyncio.Queue()

    async def put(self, part: pb.Gather) -> None:
        self._queue.put_nowait(part)
        await self._queue.join()

    async def next(self) -> pb.Gather:
        try:
            async with asyncio.timeout(_NEXT_PART_SECONDS):
                part = await self._queue.get()
        except TimeoutError:
            # This ends the stream, so that the parts still to come are not taken for the whole.
            message = f"the gather's next part did not come within {_NEXT_PART_SECONDS:g} s"
            raise Refusal(Cause.OVERLOADED, f"{message}; send it again", field="more") from None
        self._queue.task_done()
        return part


async def gather(
    stream: JournalStream, fence: Fence, call: pb.JournalCall
) -> pb.JournalAnswer | None:
    part, jobs = call.gather, _Jobs(stream)
    if parts := stream.unfinished.get(call.id):
        if not part.more:
            del stream.unfinished[call.id]
        await parts.put(part)
        return None
    if part.more:
        parts = stream.unfinished[call.id] = _Parts()
    async with _turn(stream, call):
        jobs.add(part.jobs, part.ByteSize())
        while parts and part.more:
            part = await parts.next()
            jobs.add(part.jobs, part.ByteSize())
        return await _create(stream, fence, _entry(stream, fence, call, EntryKind.GATHER), jobs)


async def spawn(stream: JournalStream, fence: Fence, call: pb.JournalCall) -> pb.JournalAnswer:
    jobs = _Jobs(stream)
    async with _turn(stream, call):
        jobs.add([call.spawn.job], 0)
        return await _create(stream, fence, _entry(stream, fence, call, EntryKind.SPAWN), jobs)


async def read_subjobs(
    stream: JournalStream, fence: Fence, call: pb.JournalCall
) -> pb.JournalAnswer:
    entry = _entry(stream, fence, call, EntryKind.GATHER)
    page = await subjobs.read_subjobs(stream.caller, fence, entry, call.read_subjobs.start)
    if page is None:
        return pb.JournalAnswer(lost=True)
    return pb.JournalAnswer(subjobs=pb.SubjobPage(subjobs=map(journal_messages.subjob, page)))


@asynccontextmanager
async def _turn(stream: JournalStream, call: pb.JournalCall) -> AsyncIterator[None]:
    """Waits in the same line as any other request that carries as many jobs."""
    intake, kind, size = stream.caller.runtime.intake, RequestKind.JOBS, call.ByteSize()
    if call.gather.more:
        kind, size = RequestKind.WORKFLOWS, _IN_PARTS_BYTES
    line = intake.line(kind, size)
    place = line.join((call.token, call.name), size)
    try:
        await intake.wait(kind, line, place, None)
        yield
    finally:
        line.leave(place)


def _entry(stream: JournalStream, fence: Fence, call: pb.JournalCall, kind: EntryKind) -> Entry:
    return Entry(
        0,
        limits.required_label("name", call.name),
        0,
        kind,
        EntryState.WAITING,
        fence.attempt,
        started_at=stream.caller.runtime.now(),
        after_failure=journals.position("after_failure", call.after_failure),
    )


async def _create(
    stream: JournalStream, fence: Fence, entry: Entry, jobs: _Jobs
) -> pb.JournalAnswer:
    await stream.after_emits(fence)
    created = await subjobs.create_subjobs(stream.caller, fence, entry, jobs.read)
    if created is None:
        return pb.JournalAnswer(lost=True)
    return pb.JournalAnswer(
        entry=journal_messages.entry(created.answer.entry, created.first),
        is_last_attempt=created.answer.is_last_attempt,
    )
