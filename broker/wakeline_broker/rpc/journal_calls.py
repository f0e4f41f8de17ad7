"""The Journal stream's calls that record, sleep, receive, watch and read the journal."""

from wakeline.v1 import journal_pb2 as pb
from wakeline.v1 import types_pb2
from wakeline_broker.contract import (
    Declined,
    Entry,
    EntryCall,
    EntryKind,
    EntryState,
    Failure,
    Fence,
)
from wakeline_broker.core import journals, limits
from wakeline_broker.operations import journals as operations
from wakeline_broker.operations import subjobs
from wakeline_broker.rpc import journal_messages, messages
from wakeline_broker.rpc.journal_stream import JournalStream


async def record(stream: JournalStream, fence: Fence, call: pb.JournalCall) -> pb.JournalAnswer:
    given, now = call.record, stream.caller.runtime.now()
    value, failure = None, None
    if given.HasField("failure"):
        failure = messages.read_failure(given.failure)
    else:
        value = journal_messages.read_content("value", given.value)
    entry = Entry(
        0,
        limits.required_label("name", call.name),
        0,
        EntryKind.RECORD,
        EntryState.FAILED if failure else EntryState.DONE,
        fence.attempt,
        started_at=now - limits.duration("record.seconds", given.seconds),
        ended_at=now,
        after_failure=journals.position("after_failure", call.after_failure),
        value=value,
        failure=failure,
    )
    return await _write(stream, EntryCall(fence, entry, bool(failure) and not given.aborted))


async def sleep(stream: JournalStream, fence: Fence, call: pb.JournalCall) -> pb.JournalAnswer:
    seconds = limits.duration("sleep.seconds", call.sleep.seconds)
    entry = _waiting(stream, fence, call, EntryKind.SLEEP, seconds)
    return await _write(stream, EntryCall(fence, entry))


async def receive(stream: JournalStream, fence: Fence, call: pb.JournalCall) -> pb.JournalAnswer:
    given = call.receive
    seconds: float | None = None
    set_aside: Failure | None = None
    if given.HasField("timeout_seconds"):
        seconds = limits.duration("receive.timeout_seconds", given.timeout_seconds)
    if given.HasField("set_aside"):
        set_aside = messages.read_failure(given.set_aside)
    entry = _waiting(stream, fence, call, EntryKind.RECEIVE, seconds)
    offer = journals.position("receive.offer", given.offer)
    return await _write(stream, EntryCall(fence, entry, offer=offer, set_aside=set_aside))


async def watch(stream: JournalStream, fence: Fence, call: pb.JournalCall) -> pb.JournalAnswer:
    given = call.watch
    positions = journals.positions("watch.entries", given.entries)
    seen = await operations.watch(
        stream.caller, fence, positions, worker_full=given.worker_full, busy=given.busy
    )
    # An offer here only saves a call, so a worker that is behind goes without.
    offer = journal_messages.signal(seen.offer) if seen.offer and not stream.is_backed_up else None
    return pb.JournalAnswer(lost=seen.lost, ready=seen.ready, suspend=seen.suspend, offer=offer)


async def read_journal(
    stream: JournalStream, fence: Fence, call: pb.JournalCall
) -> pb.JournalAnswer:
    after = journals.position("read_journal.after", call.read_journal.after)
    if (page := await operations.read_journal(stream.caller, fence, after)) is None:
        return pb.JournalAnswer(lost=True)
    latest = page.suspension
    suspension = messages.from_record(types_pb2.Suspension, latest) if latest else None
    first = await subjobs.first_subjobs(stream.caller, fence, page.entries)
    entries = map(journal_messages.entry, page.entries, first)
    return pb.JournalAnswer(
        journal=pb.JournalPage(entries=entries, more=page.more, suspension=suspension)
    )


def _waiting(
    stream: JournalStream,
    fence: Fence,
    call: pb.JournalCall,
    kind: EntryKind,
    seconds: float | None,
) -> Entry:
    now = stream.caller.runtime.now()
    return Entry(
        0,
        limits.required_label("name", call.name),
        journals.position("receive.number", call.receive.number),
        kind,
        EntryState.WAITING,
        fence.attempt,
        started_at=now,
        until=None if seconds is None else now + seconds,
        after_failure=journals.position("after_failure", call.after_failure),
    )


async def _write(stream: JournalStream, call: EntryCall) -> pb.JournalAnswer:
    await stream.after_emits(call.fence)
    answer = await operations.journal(stream.caller, call)
    if isinstance(answer, Declined):
        return pb.JournalAnswer(lost=answer is Declined.LOST, retry=answer is Declined.RETRY)
    return pb.JournalAnswer(
        entry=journal_messages.entry(answer.entry),
        is_last_attempt=answer.is_last_attempt,
        offer=journal_messages.signal(answer.offer) if answer.offer else None,
    )
