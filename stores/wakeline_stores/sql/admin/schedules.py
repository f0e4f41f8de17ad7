"""Schedules, each kept as one JSON record."""

from wakeline_broker.contract import Audit, NewJob, Schedule
from wakeline_stores.sql import locks
from wakeline_stores.sql.admin import audit_log, schedule_jobs
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Session, reads, writes

_CREATE = """
    INSERT INTO wl.schedules (id, created_at, revision, due_at, record) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (id) DO NOTHING RETURNING 1
"""
_UPDATE = """
    UPDATE wl.schedules SET revision = CAST($3 AS bigint), due_at = $4, record = $5
    WHERE id = $1 AND created_at = $2 AND revision = CAST($3 AS bigint) - 1 RETURNING 1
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
    if job and job.key:  # Before the schedule's row, as a requeue takes them.
        await db.lock(locks.orders([job.queue]))
    saved = await db.fetch(
        _UPDATE if schedule.revision else _CREATE,
        schedule.recurrence.id,
        schedule.created_at,
        schedule.revision,
        None if schedule.paused else schedule.next_tick,
        pack(schedule),
    )
    if saved and job:
        created = await db.insert_jobs([job], now)
        if created is None or job.id in created:
            await schedule_jobs.note_created(db, schedule.recurrence.id, job.id)
    await audit_log.record(db, audit, len(saved))
    return bool(saved)


@writes
async def remove_schedule(db: Session, schedule_id: str, audit: Audit) -> bool:
    removed = await db.fetch("DELETE FROM wl.schedules WHERE id = $1 RETURNING 1", schedule_id)
    await audit_log.record(db, audit, len(removed))
    return bool(removed)
