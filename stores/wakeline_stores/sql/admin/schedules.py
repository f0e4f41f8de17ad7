"""Schedules, each kept as one JSON record."""

from collections.abc import Sequence
from itertools import compress

from wakeline_broker.contract import Audit, NewJob, Schedule, ScheduleChange
from wakeline_stores.sql import locks
from wakeline_stores.sql.admin import audit_log, schedule_jobs
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Session, reads, writes

_COLUMNS = {
    "id": "text",
    "created_at": "float8",
    "revision": "bigint",
    "due_at": "float8",
    "record": "text",
}
_CREATE = """
    INSERT INTO wl.schedules (id, created_at, revision, due_at, record) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (id) DO NOTHING RETURNING 1
"""


@reads
async def schedules(
    db: Session, schedule_id: str | None = None, *, due_by: float | None = None
) -> list[Schedule]:
    if schedule_id is not None:
        rows = await db.fetch("SELECT record FROM wl.schedules WHERE id = $1", schedule_id)
    elif due_by is not None:
        rows = await db.fetch("SELECT record FROM wl.schedules WHERE due_at <= $1", due_by)
    else:
        rows = await db.fetch("SELECT record FROM wl.schedules")
    return [unpack(record, Schedule) for (record,) in rows]


@writes
async def save_schedule(
    db: Session,
    schedule: Schedule,
    now: float,
    job: NewJob | None = None,
    audit: Audit | None = None,
) -> bool:
    [saved] = await _save(db, [ScheduleChange(schedule, job)], now)
    await audit_log.record(db, audit, int(saved))
    return saved


async def _save(db: Session, changes: Sequence[ScheduleChange], now: float) -> list[bool]:
    # Before the schedules' rows, as a requeue takes them.
    await db.lock(locks.orders(job.queue for _, job in changes if job and job.key))
    sql, ids = db.sql, [schedule.recurrence.id for schedule, _ in changes]
    query = f"""SELECT id, created_at, revision FROM wl.schedules WHERE id {sql.in_list("$1")}
                ORDER BY id {sql.for_update}"""
    following = {(id, at, revision + 1) for id, at, revision in await db.fetch(query, ids)}
    saved = [
        (each.recurrence.id, each.created_at, each.revision) in following
        if each.revision
        else bool(await db.fetch(_CREATE, *_row(each)))
        for each, _ in changes
    ]
    taken = list(compress(changes, saved))
    # Each row is locked, so this only ever updates.
    await db.execute_batch(
        f"""{sql.insert_batch("wl.schedules", **_COLUMNS)} ON CONFLICT (id) DO UPDATE
            SET revision = excluded.revision, due_at = excluded.due_at, record = excluded.record""",
        [_row(schedule) for schedule, _ in taken if schedule.revision],
    )
    if jobs := [job for _, job in taken if job]:
        made = {job.id: schedule.recurrence.id for schedule, job in reversed(taken) if job}
        if (created := await db.insert_jobs(jobs, now)) is not None:
            made = {job_id: made[job_id] for job_id in created}
        await schedule_jobs.note_created(db, made)
    return saved


save_schedules = writes(_save)


def _row(schedule: Schedule) -> tuple[object, ...]:
    due_at = None if schedule.paused else schedule.next_tick
    return schedule.recurrence.id, schedule.created_at, schedule.revision, due_at, pack(schedule)


@writes
async def remove_schedule(db: Session, schedule_id: str, audit: Audit) -> bool:
    removed = await db.fetch("DELETE FROM wl.schedules WHERE id = $1 RETURNING 1", schedule_id)
    await audit_log.record(db, audit, len(removed))
    return bool(removed)
