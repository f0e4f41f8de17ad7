"""A job's journal: what its worker writes and reads, and what operators see of it."""

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import Declined, Entry, EntryAnswer, EntryCall, Fence, JournalPage
from wakeline_broker.core import journals, limits
from wakeline_broker.operations import jobs, redaction
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs
from wakeline_broker.shell.journals.watches import Seen


@needs(Permission.WORK)
async def journal(caller: Caller, call: EntryCall) -> EntryAnswer | Declined:
    """Declines only as LOST or RETRY. The worker's id must come from `Caller.own_id`."""
    answer = await caller.broker.journals.write(call)
    if isinstance(answer, EntryAnswer):
        journals.require_kind(answer.entry, call.entry.kind)
    elif answer in (Declined.TOO_MANY, Declined.TOO_MANY_BYTES):
        raise journals.journal_full(answer)
    return answer


@needs(Permission.WORK)
async def read_journal(caller: Caller, fence: Fence, after: int) -> JournalPage | None:
    """None if the lease is lost. Holding it is all that it takes to see the values."""
    return await caller.broker.journals.read(fence, after)


@needs(Permission.WORK)
async def watch(
    caller: Caller, fence: Fence, positions: tuple[int, ...], *, worker_full: bool, busy: bool
) -> Seen:
    return await caller.broker.watches.watch(fence, positions, worker_full=worker_full, busy=busy)


@needs(Permission.VIEW)
async def get_journal_ends(caller: Caller, job_id: str) -> tuple[int, int]:
    """The positions of the job's last entry and of its last signal, or 0."""
    job = await jobs.load(caller, job_id)
    return await caller.read(caller.broker.journals.store.journal_ends, job.seq)


@needs(Permission.VIEW)
async def list_entries(caller: Caller, job_id: str, after: int = 0) -> tuple[list[Entry], bool]:
    """One page of the entries beyond a position, and whether there are more."""
    store, now = caller.broker.journals.store, caller.runtime.now()
    job, after = await jobs.load(caller, job_id), min(after, limits.COUNT)
    page = await caller.read(store.entries, job.seq, after, journals.PAGE, journals.PAGE_BYTES)
    return [
        replace(
            each.at(now),
            value=redaction.content(caller, each.value),
            failure=redaction.failure(caller, each.failure),
        )
        for each in page.entries
    ], page.more
