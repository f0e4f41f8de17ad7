"""Moves jobs' rows between waiting, leases and ended, with all that follows from it."""

from collections.abc import Sequence

from wakeline_broker.contract import FAILED, TERMINAL, Change, Job, State
from wakeline_stores.sql.claiming.suspects import waiting_name
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.jobs.tallies import tally

TABLES = {
    State.AWAITING_PARENT: "waiting",
    State.SCHEDULED: "waiting",
    State.LEASED: "leases",
    **dict.fromkeys(TERMINAL, "ended"),
}

# Whether a child or a schedule waits for the end of the job with this seq.
_AWAITED = """coalesce((SELECT true FROM wl.edges WHERE parent = {0} LIMIT 1),
                       (SELECT true FROM wl.schedule_jobs WHERE seq = {0}), false)"""
_WAIT = f"""
    INSERT INTO wl.waiting
        (seq, name, queue, key, priority, due_at, attempt, awaiting, size, place, has_children)
    SELECT j.seq, new.name, j.queue, j.key, j.priority, new.due_at, new.attempt, new.awaiting,
           length(j.payload) + coalesce(length(d.checkpoint), 0),
           CASE WHEN j.key <> '' THEN coalesce(d.place, j.seq) END,
           {_AWAITED.format("j.seq")}
    FROM unnest($1::bigint[], $2::float8[], $3::int[], $4::boolean[], $5::text[])
         AS new (seq, due_at, attempt, awaiting, name)
    JOIN wl.jobs j ON j.seq = new.seq
    LEFT JOIN wl.details d ON d.seq = new.seq
"""
_END = """
    INSERT INTO wl.ended
        (seq, name, queue, state, attempt, worker_id, started_at, ended_at, error_group, kept_from)
    SELECT *, ended_at
    FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::int[], $6::text[],
                $7::float8[], $8::float8[], $9::text[])
         AS new (seq, name, queue, state, attempt, worker_id, started_at, ended_at, error_group)
"""
_MARK_ENDINGS = f"""
    INSERT INTO wl.endings (seq) SELECT value FROM unnest($1::bigint[]) AS value
    WHERE {_AWAITED.format("value")}
"""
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
    for table in ("waiting", "leases", "ended"):
        if seqs := [each.before.seq for each in moves if TABLES[each.before.state] == table]:
            await db.execute(f"DELETE FROM wl.{table} WHERE seq = ANY($1)", seqs)
    waiting = [each.after for each in moves if each.after.state not in TERMINAL]
    ended = [each.after for each in moves if each.after.state in TERMINAL]
    await db.execute_many(_WAIT, map(_waiting_row, waiting))
    await db.execute_many(_END, map(_ended_row, ended))
    if ended:
        await db.execute(_MARK_ENDINGS, [job.seq for job in ended])
    await _wake_keys(db, [each for each in moves if each.after.key])
    await tally(
        db,
        added=((job.queue, job.name, job.state) for job in waiting + ended),
        removed=((m.before.queue, m.before.name, m.before.state) for m in moves),
    )


def _waiting_row(job: Job) -> tuple[object, ...]:
    return job.seq, job.due_at, job.attempt, job.state is State.AWAITING_PARENT, waiting_name(job)


def _lane(job: Job) -> tuple[object, ...]:
    return job.queue, job.key, waiting_name(job), job.priority


def _ended_row(job: Job) -> tuple[object, ...]:
    group = (job.failure.group if job.failure else "") if job.state in FAILED else None
    attempt = (job.attempt, job.worker_id, job.started_at)
    return (job.seq, job.name, job.queue, job.state, *attempt, job.ended_at, group)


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
