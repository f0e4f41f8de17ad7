"""A job's own history, which lasts as long as the job.

The three common moves write nothing here: enqueue, the current claim and success can all be read
off the job's rows. A change that ends an attempt writes one row in `attempts`, which stands for the
claim and the end. Any other writes its transition in `timelines`.
"""

from collections.abc import Sequence

from wakeline_broker.contract import Change, Failure, Job, Reason, State, Transition
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.history import attempts
from wakeline_stores.sql.jobs.failures import shared_by, unpack_failure
from wakeline_stores.sql.jobs.rows import by_id

_COLUMNS = {
    "seq": "bigint",
    "step": "bigint",
    "state": "text",
    "attempt": "int",
    "time": "float8",
    "reason": "text",
    "failure": "text",
}
_MOVES = f"""
    SELECT step, state, attempt, time, reason, failure, {shared_by("failure")} FROM wl.timelines
    WHERE seq = $1 AND step <= $2 ORDER BY step DESC LIMIT $3
"""
_ATTEMPTS = f"""
    SELECT started_at, step, state, attempt, ended_at, reason, failure, {shared_by("failure")}
    FROM wl.attempts WHERE seq = $1 AND step <= $2 ORDER BY attempt DESC LIMIT $3
"""


async def append(
    db: Session, moves: Sequence[Change], packed: Sequence[str | None], now: float
) -> None:
    """`packed` has each move's failure, which is stored once."""
    leased = State.LEASED
    rows = [
        (job.seq, 2 * job.revision, job.state, job.attempt, now, move.reason, failure)
        for move, failure in zip(moves, packed, strict=True)
        if move.before.state is not leased and (job := move.after)
    ]
    await db.execute_batch(db.sql.insert_batch("wl.timelines", **_COLUMNS), rows)
    await attempts.append(db, moves, packed, now)


async def append_cancel_requests(db: Session, jobs: Sequence[Job], now: float) -> None:
    if jobs:
        reason = Reason.CANCEL_REQUESTED
        rows = [(j.seq, 2 * j.revision, j.state, j.attempt, now, reason, None) for j in jobs]
        await db.execute_batch(db.sql.insert_batch("wl.timelines", **_COLUMNS), rows)


@reads
async def timeline(db: Session, job_id: str, limit: int) -> list[Transition]:
    jobs = await by_id(db, [job_id]) if db.history else []
    if not jobs:
        return []
    [job] = jobs
    bounds = (job.seq, 2 * job.revision, limit + 1)
    rows = [tuple(row) for row in await db.fetch(_MOVES, *bounds)]
    for started_at, step, state, attempt, *end in await db.fetch(_ATTEMPTS, *bounds):
        rows.append((step - 1, State.LEASED, attempt, started_at, Reason.CLAIMED, None, None))
        rows.append((step, state, attempt, *end))
    rows.sort(key=lambda row: row[0])
    first = State.AWAITING_PARENT if job.origin and job.origin.parents else State.SCHEDULED
    steps = [_step(job, first, 0, job.enqueued_at, Reason.ENQUEUED)]
    steps += [
        _step(job, State(state), attempt, time, Reason(reason), unpack_failure(failure, shared))
        for _, state, attempt, time, reason, failure, shared in rows[-limit - 1 :]
    ]
    if job.state in (State.LEASED, State.SUCCEEDED) and job.started_at is not None:
        steps.append(_step(job, State.LEASED, job.attempt, job.started_at, Reason.CLAIMED))
    if job.state is State.SUCCEEDED and job.ended_at is not None:
        steps.append(_step(job, job.state, job.attempt, job.ended_at, Reason.SUCCEEDED))
    # A claim is written when its attempt ends, so after any request to stop that attempt.
    for at in reversed(range(len(steps) - 1)):
        if steps[at].reason is Reason.CANCEL_REQUESTED:
            steps[at], steps[at + 1] = steps[at + 1], steps[at]
    return steps[-limit:]


def _step(
    job: Job,
    state: State,
    attempt: int,
    time: float,
    reason: Reason,
    failure: Failure | None = None,
) -> Transition:
    return Transition(
        0, job.id, job.name, job.queue, job.key, state, attempt, time, reason, failure
    )
