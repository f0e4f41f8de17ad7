"""The moves that a broker makes, in short. Every instant is decades from the real time."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from msgspec.structs import replace

from wakeline_broker.contract import (
    TERMINAL,
    Audit,
    Beat,
    Change,
    Claim,
    Declaration,
    Failure,
    Job,
    JobFilter,
    Lease,
    NewJob,
    Reason,
    Retry,
    Span,
    State,
    Store,
    Success,
    Transition,
    TransitionFilter,
)
from wakeline_broker.core import flow, machine

NOW = 1_000_000_000.25
LEASE = 30.0
RETRY = Retry(attempts=3, backoff=1.0, max_backoff=60.0)
BOTH = (Declaration("job", RETRY), Declaration("other", RETRY))
FAILURE = Failure("ValueError", 'it\'s "naïve"\t\\ 100% $1', "Traceback:\n  line 1\n")
AUDIT = Audit(NOW, "zoë", "job.cancel", "a target", "it's 100%")
EVERYTHING = TransitionFilter()
LARGEST = bytes(range(256)) * 8192
"""Every byte value, at the limit for a payload, an output or a checkpoint."""


def id_of(label: str) -> str:
    """A job's id is a UUID. Tests know it by a label of up to 16 letters."""
    return str(UUID(bytes=label.encode().rjust(16, b"\0")))


def label_of(job_id: str) -> str:
    return UUID(job_id).bytes.lstrip(b"\0").decode()


def labels_of(records: Iterable[Job | Lease | Transition]) -> list[str]:
    return [label_of(each.id if isinstance(each, Job) else each.job_id) for each in records]


def new(label: str, **fields: Any) -> NewJob:
    return replace(NewJob(id_of(label), "job", "main", due_at=NOW), **fields)


def wanting(count: int = 1, worker_id: str = "worker", **fields: Any) -> Claim:
    claim = Claim("main", (Declaration("job", RETRY),), [worker_id] * count, LEASE, 2**30, flow)
    return replace(claim, **fields)


def beat(lease: Lease, **fields: Any) -> Beat:
    return replace(Beat(lease.seq, lease.attempt, lease.worker_id, stamp=lease.stamp), **fields)


def success(lease: Lease, **fields: Any) -> Success:
    return replace(Success(lease.seq, lease.attempt, lease.worker_id, stamp=lease.stamp), **fields)


def move(
    job: Job, state: State, reason: Reason, at: float, failure: Failure | None = None
) -> Change:
    """Ends the job at an instant, or schedules it for then."""
    if state in TERMINAL:
        after = replace(job, due_at=None, ended_at=at)
    else:
        after = replace(job, due_at=at, ended_at=None, worker_id="", started_at=None)
    after = replace(
        after,
        state=state,
        revision=job.revision + 1,
        failure=failure or job.failure,
        expires_at=None,
        timeout_at=None,
        retry=None,
        cancel_requested=False,
    )
    return Change(job, after, reason, failure)


def retried(job: Job, due_at: float = NOW) -> Change:
    return move(job, State.SCHEDULED, Reason.FAILED, due_at, FAILURE)


def cancelled(job: Job, at: float = NOW) -> Change:
    return move(job, State.CANCELLED, Reason.CANCELLED, at)


def asked_to_stop(job: Job) -> Change:
    return Change(job, replace(job, cancel_requested=True, revision=job.revision + 1), None)


async def get(store: Store, label: str) -> Job:
    [job] = await store.load(ids=[id_of(label)])
    return job


async def take(store: Store, claim: Claim | None = None, now: float = NOW) -> list[Lease]:
    return (await store.claim(claim or wanting(), now)).leases


async def start(store: Store, label: str = "a", **fields: Any) -> Lease:
    """Enqueues a job and leases it."""
    await store.enqueue([new(label, **fields)], NOW)
    [lease] = await take(store)
    assert lease.job_id == id_of(label)
    return lease


async def complete(store: Store, label: str = "a", at: float = NOW, **fields: Any) -> Lease:
    """Enqueues a job, leases it, and has it succeed."""
    lease = await start(store, label, **fields)
    assert await store.succeed(success(lease), at)
    return lease


async def positions(store: Store, after: int = 0) -> list[int]:
    return [each.position for each in await read_on(store, after)]


async def tallies(store: Store) -> dict[State, int]:
    """The counts of a store that has one queue and one name."""
    return {count.state: count.jobs for count in await store.counts()}


async def read_on(
    store: Store, after: int = 0, filter: TransitionFilter = EVERYTHING, limit: int = 1000
) -> list[Transition]:
    """Pages through the feed from a position to its head."""
    transitions = []
    while True:
        page = await store.read_feed(after, filter, limit)
        assert all(page.after < each.position <= page.last for each in page.transitions)
        transitions += page.transitions
        if page.last >= page.head:
            return transitions
        assert page.last > after, "a page short of the head made no progress"
        after = page.last


async def bury(store: Store, label: str, failure: Failure = FAILURE) -> None:
    change = move(await get(store, label), State.DEAD_LETTERED, Reason.ABORTED, NOW, failure)
    assert await store.apply([change], NOW) == [True]


async def cancel(store: Store, label: str, at: float = NOW) -> None:
    assert await store.apply([cancelled(await get(store, label), at)], at) == [True]


async def retry(store: Store, label: str, due_at: float = NOW, now: float = NOW) -> None:
    assert await store.apply([retried(await get(store, label), due_at)], now) == [True]


async def requeue(store: Store, *labels: str) -> None:
    changes = [machine.requeue(await get(store, label), NOW) for label in labels]
    assert await store.apply([each for each in changes if each], NOW) == [True] * len(labels)


async def search(
    store: Store, span: Span | None = None, limit: int = 100, **fields: Any
) -> list[Job]:
    """Pages through a search to its end."""
    jobs: list[Job] = []
    span = span or Span()
    while span:
        found = await store.find(JobFilter(**fields), span, limit)
        assert len(found.jobs) <= limit
        assert found.rest != span, "a page made no progress"
        jobs += found.jobs
        span = found.rest
    return jobs


async def audited(store: Store) -> list[int]:
    """The count in each audit record, oldest first."""
    return [record.count for record in reversed(await store.audit(2**63 - 1, 100))]
