"""The moves that a broker makes on a store with subjobs."""

from typing import Any, Protocol

from wakeline_broker.contract import (
    Declaration,
    Declined,
    Entry,
    EntryAnswer,
    EntryKind,
    EntryState,
    Fence,
    FlowControl,
    Graphs,
    JournalLimits,
    Journals,
    NewJob,
    Reason,
    State,
    Store,
    Subjob,
    SubjobCall,
    SubjobRange,
    Subjobs,
    Suspension,
    Unfit,
)
from wakeline_broker.core import machine, subjobs
from wakeline_stores.conformance.flow_moves import run
from wakeline_stores.conformance.moves import FAILURE, NOW, RETRY, get, label_of, new


class SubjobStore(Store, FlowControl, Graphs, Journals, Subjobs, Protocol): ...


async def lease(store: SubjobStore, count: int = 100) -> str:
    """Starts what is due, with a journal or without, and gives the labels in sorted order."""
    declarations = Declaration("job", RETRY), Declaration(store.journal_name("job"), RETRY)
    return "".join(sorted((await run(store, count, declarations=declarations)).split()))


async def start_owner(store: SubjobStore, label: str = "o", **fields: Any) -> None:
    await store.enqueue([new(label, **fields)], NOW)
    assert await lease(store) == label


async def call_of(
    store: Store,
    owner: str,
    jobs: list[NewJob] | None,
    name: str = "all",
    kind: EntryKind = EntryKind.GATHER,
    after_failure: int = 0,
) -> SubjobCall:
    job = await get(store, owner)
    entry = Entry(
        0, name, 0, kind, EntryState.WAITING, job.attempt, NOW, after_failure=after_failure
    )
    fence = Fence(job.seq, job.attempt, job.worker_id, job.stamp)
    return SubjobCall(fence, subjobs.entry_for(entry, len(jobs or ())), jobs)


async def create(
    store: SubjobStore, owner: str, jobs: list[NewJob] | None, **fields: Any
) -> EntryAnswer | Declined | Unfit:
    call = await call_of(store, owner, jobs, **fields)
    [result] = await store.create_subjobs([call], JournalLimits(), NOW)
    return result


async def gather(
    store: SubjobStore, owner: str, labels: str, name: str = "all", **fields: Any
) -> Entry:
    """Each letter is a subjob."""
    result = await create(store, owner, [new(label, **fields) for label in labels], name=name)
    assert isinstance(result, EntryAnswer), result
    return result.entry


async def report(store: Store, label: str, reason: Reason, **fields: Any) -> None:
    job = await get(store, label)
    outcome = machine.Outcome(job.seq, job.attempt, job.worker_id, reason, **fields)
    change = machine.report(job, outcome, NOW, 0.5)
    assert not isinstance(change, machine.Verdict)
    assert await store.apply([change], NOW) == [True]


async def suspend(store: Store, label: str = "o", position: int = 1) -> None:
    await report(store, label, Reason.SUSPENDED, suspension=Suspension((position,)))


async def abort(store: Store, label: str, failed_entry: int = 0) -> None:
    await report(store, label, Reason.ABORTED, failure=FAILURE, failed_entry=failed_entry)


async def ask_to_cancel(store: Store, label: str) -> None:
    change = machine.cancel(await get(store, label), NOW)
    assert change
    assert await store.apply([change], NOW) == [True]


async def settle(store: SubjobStore, batch: int = 100) -> int:
    """Settles all that there is, and counts the gathers that this finished."""
    finished = 0
    while (settled := await store.settle_subjobs(subjobs.follow, batch, NOW)) is not None:
        finished += len(settled.owners)
    return finished


async def entry_of(store: SubjobStore, owner: str = "o", name: str = "all") -> Entry:
    entry = await store.subjob_entry((await get(store, owner)).seq, name)
    assert entry
    return entry


async def subjobs_of(store: SubjobStore, owner: str = "o", name: str = "all") -> list[Subjob]:
    entry, seq = await entry_of(store, owner, name), (await get(store, owner)).seq
    [found] = await store.subjobs([SubjobRange(seq, entry.position, 0, entry.subjob_count)], 2**30)
    return found


async def ends(store: SubjobStore, owner: str = "o", name: str = "all") -> dict[str, State | None]:
    return {label_of(each.job_id): each.state for each in await subjobs_of(store, owner, name)}
