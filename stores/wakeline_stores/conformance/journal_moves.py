"""The moves that a broker makes on a store with journals."""

from typing import Any, Protocol
from uuid import uuid4

from msgspec.structs import replace

from wakeline_broker.contract import (
    Change,
    Content,
    Declaration,
    Declined,
    Entry,
    EntryAnswer,
    EntryCall,
    EntryKind,
    EntryState,
    Fence,
    Job,
    JournalLimits,
    Journals,
    Lease,
    NewSignal,
    Reason,
    Signalled,
    Store,
    Suspension,
)
from wakeline_broker.core import machine
from wakeline_stores.conformance.flow_moves import drain
from wakeline_stores.conformance.moves import FAILURE, NOW, RETRY, id_of

LIMITS = JournalLimits()


class JournalStore(Store, Journals, Protocol): ...


def fence(lease: Lease) -> Fence:
    return Fence(lease.seq, lease.attempt, lease.worker_id, lease.stamp)


def _call(lease: Lease, name: str, kind: EntryKind, state: EntryState, **fields: Any) -> EntryCall:
    entry = Entry(0, name, 0, kind, state, lease.attempt, NOW)
    return EntryCall(fence(lease), replace(entry, **fields))


def record(lease: Lease, name: str, data: bytes = b"", **fields: Any) -> EntryCall:
    value = Content(data, "application/x-test", "gzip")
    return _call(
        lease, name, EntryKind.RECORD, EntryState.DONE, value=value, ended_at=NOW, **fields
    )


def failed(lease: Lease, name: str, *, aborted: bool = True) -> EntryCall:
    call = _call(lease, name, EntryKind.RECORD, EntryState.FAILED, failure=FAILURE, ended_at=NOW)
    return replace(call, only_if_last=not aborted)


def sleep(lease: Lease, name: str, until: float) -> EntryCall:
    return _call(lease, name, EntryKind.SLEEP, EntryState.WAITING, until=until)


def receive(
    lease: Lease, name: str, number: int = 0, until: float | None = None, **fields: Any
) -> EntryCall:
    call = _call(lease, name, EntryKind.RECEIVE, EntryState.WAITING, number=number, until=until)
    return replace(call, **fields)


async def write(store: Journals, call: EntryCall, now: float = NOW) -> EntryAnswer:
    [answer] = await store.write_entries([call], LIMITS, now)
    assert isinstance(answer, EntryAnswer), answer
    return answer


def signal(name: str, data: bytes = b"", to: str = "a") -> NewSignal:
    return NewSignal(str(uuid4()), id_of(to), name, Content(data, "application/x-test"))


async def send(store: Journals, sent: NewSignal, now: float = NOW) -> Signalled | Declined:
    [answer] = await store.send_signals([sent], LIMITS, now)
    return answer


async def decide(store: Store, lease: Lease, reason: Reason, **fields: Any) -> Change:
    [job] = await store.load(seqs=[lease.seq])
    outcome = machine.Outcome(*fence(lease)[:3], reason, stamp=lease.stamp, **fields)
    change = machine.report(job, outcome, NOW, 0.0)
    assert isinstance(change, Change)
    return change


async def report(store: Store, lease: Lease, reason: Reason, **fields: Any) -> Job:
    """Gives the job as it is afterwards."""
    assert await store.apply([await decide(store, lease, reason, **fields)], NOW) == [True]
    [job] = await store.load(seqs=[lease.seq])
    return job


async def suspend(store: Store, lease: Lease, *positions: int) -> Job:
    return await report(store, lease, Reason.SUSPENDED, suspension=Suspension(positions, 7))


def keeping(store: Journals) -> tuple[Declaration, ...]:
    """What a worker that keeps journals declares."""
    return Declaration("job", RETRY), Declaration(store.journal_name("job"), RETRY)


async def resume(store: JournalStore, now: float = NOW) -> list[Lease]:
    return await drain(store, now=now, declarations=keeping(store))


async def names(store: Journals, seq: int) -> list[str]:
    return [entry.name for entry in (await store.entries(seq, 0, 100, 2**30)).entries]
