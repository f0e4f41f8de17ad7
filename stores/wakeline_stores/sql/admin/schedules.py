"""Schedules, each kept as one JSON record."""

import msgspec

from wakeline_broker.contract import Audit, NewJob, Schedule
from wakeline_stores.sql import locks
from wakeline_stores.sql.admin import audit as audit_log
from wakeline_stores.sql.admin import schedule_jobs
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Database, Session, reads, writes

_CREATE = """
    INSERT INTO wl.schedules (id, created_at, revision, due_at, record) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (id) DO NOTHING RETURNING 1
"""
_UPDATE = """
    UPDATE wl.schedules SET revision = $3::bigint, due_at = $4, record = $5
    WHERE id = $1 AND created_at = $2 AND revision = $3::bigint - 1 RETURNING 1
"""


class SqlSchedules(Database):
    @reads
    async def schedules(
        self, db: Session, schedule_id: str | None = None, *, due_by: float | None = None
    ) -> list[Schedule]:
        if schedule_id is not None:
            rows = await db.fetch("SELECT record FROM wl.schedules WHERE id = $1", schedule_id)
        elif due_by is not None:
            rows = await db.fetch("SELECT record FROM wl.schedules WHERE due_at <= $1", due_by)
        else:
            rows = await db.fetch("SELECT record FROM wl.schedules")
        return [msgspec.json.decode(record, type=Schedule) for (record,) in rows]

    @reads
    async def is_busy(self, db: Session, schedule_id: str) -> bool:
        return await schedule_jobs.any_unfinished(db, schedule_id)

    @writes
    async def save_schedule(
        self,
        db: Session,
        schedule: Schedule,
        now: float,
        job: NewJob | None = None,
        audit: Audit | None = None,
    ) -> bool:
        if job and job.key:  # Before the schedule's row, as a requeue takes them.
            await self._hot.lock(db, locks.orders([job.queue]))
        saved = await db.fetch(
            _UPDATE if schedule.revision else _CREATE,
            schedule.recurrence.id,
            schedule.created_at,
            schedule.revision,
            None if schedule.paused else schedule.next_tick,
            pack(schedule),
        )
        if saved and job:
            created = await self._hot.insert(db, [job], now, self._history)
            if created is None or job.id in created:
                await schedule_jobs.note_created(db, schedule.recurrence.id, job.id)
        await audit_log.record(db, audit, len(saved))
        return bool(saved)

    @writes
    async def remove_schedule(self, db: Session, schedule_id: str, audit: Audit) -> bool:
        removed = await db.fetch("DELETE FROM wl.schedules WHERE id = $1 RETURNING 1", schedule_id)
        await audit_log.record(db, audit, len(removed))
        return bool(removed)
