"""Moves jobs' rows between waiting, leases and ended, with all that follows from it."""

from collections.abc import Sequence

from wakeline_broker.contract import FAILED, TERMINAL, Change, Job, State
from wakeline_stores.sql.claiming.suspects import waiting_name
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.jobs import error_totals
from wakeline_stores.sql.jobs.tallies import tally

TABLES = {
    State.AWAITING_PARENT: "waiting",
    State.SCHEDULED: "waiting",
    State.LEASED: "leases",
    **dict.fromkeys(TERMINAL, "ended"),
}

_ENDED = {
    "seq": "bigint",
    "name": "text",
    "queue": "text",
    "state": "text",
    "attempt": "int",
    "worker_id": "text",
    "started_at": "float8",
    "ended_at": "float8",
    "kept_from": "float8",
    "error_group": "text",
}
_WAKE = """
    INSERT INTO wl.wakeups (queue, key, name, priority, due_at, seq) VALUES ($1, $2, $3, $4, $5, $6)
"""
_DROP_EMPTY_LANE = """
    DELETE FROM wl.lanes WHERE queue = $1 AND key = $2 AND name = $3 AND priority = $4
    AND (SELECT true FROM wl.waiting
         WHERE queue = $1 AND key = $2 AND name = $3 AND priority = $4 AND NOT awaiting
         LIMIT 1) IS NULL
"""


async def move(db: Session, moves: Sequence[Change]) -> None:
    mended = [each.before.seq for each in moves if each.before.state in FAILED]
    await error_totals.count(
        db,
        added=(_error_kind(each.after) for each in moves if each.after.state in FAILED),
        removed=await error_totals.kinds_of(db, mended),
    )
    for table in ("waiting", "leases", "ended"):
        if seqs := [each.before.seq for each in moves if TABLES[each.before.state] == table]:
            await db.execute(f"DELETE FROM wl.{table} WHERE seq {db.sql.in_list('$1')}", seqs)
    if waiting := [each.after for each in moves if each.after.state not in TERMINAL]:
        await _add_waiting(db, waiting)
    if ended := [each.after for each in moves if each.after.state in TERMINAL]:
        await _add_ended(db, ended)
    await _wake_keys(db, [each for each in moves if each.after.key])
    await tally(
        db,
        added=((job.queue, job.name, job.state) for job in waiting + ended),
        removed=((m.before.queue, m.before.name, m.before.state) for m in moves),
    )


async def _add_waiting(db: Session, jobs: list[Job]) -> None:
    sql = db.sql
    new = sql.batch(seq="bigint", due_at="float8", attempt="int", awaiting="boolean", name="text")
    await db.execute_batch(
        f"""INSERT INTO wl.waiting (seq, name, queue, key, priority, due_at, attempt, awaiting,
                                    size, place, has_children)
            SELECT j.seq, new.name, j.queue, j.key, j.priority, new.due_at, new.attempt,
                   new.awaiting, length(j.payload) + coalesce(length(d.checkpoint), 0),
                   CASE WHEN j.key <> '' THEN coalesce(d.place, j.seq) END, {_awaited("j.seq")}
            FROM {new}
            {sql.join("wl.jobs", "j", "j.seq = new.seq")}
            {sql.left_join("wl.details", "d", "d.seq = new.seq")}""",
        map(_waiting_row, jobs),
    )


async def _add_ended(db: Session, jobs: list[Job]) -> None:
    await db.execute_batch(db.sql.insert_batch("wl.ended", **_ENDED), map(_ended_row, jobs))
    await db.execute(
        f"""INSERT INTO wl.endings (seq) SELECT value FROM {db.sql.each("$1", "bigint")}
            WHERE {_awaited("value")}""",
        [job.seq for job in jobs],
    )


def _awaited(seq: str) -> str:
    """The SQL for whether a child or a schedule waits for the end of the job with this seq."""
    return f"""coalesce((SELECT true FROM wl.edges WHERE parent = {seq} LIMIT 1),
                        (SELECT true FROM wl.schedule_jobs WHERE seq = {seq}), false)"""


def _waiting_row(job: Job) -> tuple[object, ...]:
    return job.seq, job.due_at, job.attempt, job.state is State.AWAITING_PARENT, waiting_name(job)


def _lane(job: Job) -> tuple[object, ...]:
    return job.queue, job.key, waiting_name(job), job.priority


def _error_kind(job: Job) -> error_totals.Kind:
    return job.failure.group if job.failure else "", job.name, job.queue


def _ended_row(job: Job) -> tuple[object, ...]:
    group = _error_kind(job)[0] if job.state in FAILED else None
    attempt = (job.attempt, job.worker_id, job.started_at)
    return (job.seq, job.name, job.queue, job.state, *attempt, job.ended_at, job.ended_at, group)


async def _wake_keys(db: Session, moves: Sequence[Change]) -> None:
    keys = {(each.after.queue, each.after.key) for each in moves}
    scheduled = [each.after for each in moves if each.after.state is State.SCHEDULED]
    await db.execute_many(
        _WAKE,
        [(queue, key, None, None, None, None) for queue, key in sorted(keys)]
        + [(*_lane(job), job.due_at, job.seq) for job in scheduled],
    )
    left = [each.before for each in moves if each.before.state is State.SCHEDULED]
    await db.execute_many(_DROP_EMPTY_LANE, set(map(_lane, left)))
