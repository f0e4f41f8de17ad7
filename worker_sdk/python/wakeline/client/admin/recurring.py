"""Schedules as an operator sees them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from wakeline.records.jobs import instant
from wakeline.v1 import schedule_pb2


@dataclass(frozen=True, slots=True)
class SkippedTicks:
    """Consecutive ticks that made no job. The reason is missed, overlap or paused."""

    first: datetime
    last: datetime
    count: int
    reason: str

    @classmethod
    def from_proto(cls, run: schedule_pb2.SkippedTicks) -> Self:
        first, last = (datetime.fromtimestamp(tick, UTC) for tick in (run.first, run.last))
        return cls(first, last, run.count, run.reason)


@dataclass(frozen=True, slots=True)
class ScheduleStatus:
    """A schedule as it stands. `declared` says whether a live worker's code still has it."""

    id: str
    cron: str | None
    every: float | None
    timezone: str | None
    name: str
    queue: str
    missed: str
    overlap: bool
    paused: bool
    next_tick: datetime | None
    last_tick: datetime | None
    last_job_id: str | None
    skipped: tuple[SkippedTicks, ...]
    declared: bool

    @classmethod
    def from_proto(cls, schedule: schedule_pb2.Schedule) -> Self:
        declaration = schedule.declaration
        return cls(
            id=declaration.id,
            cron=declaration.cron or None,
            every=declaration.every_seconds or None,
            timezone=(declaration.timezone or "UTC") if declaration.cron else None,
            name=declaration.job.name,
            queue=declaration.job.queue or "default",
            missed="skip" if declaration.skip_missed else "coalesce",
            overlap=not declaration.no_overlap,
            paused=schedule.paused,
            next_tick=instant(schedule.next_tick),
            last_tick=instant(schedule.last_tick),
            last_job_id=schedule.last_job_id or None,
            skipped=tuple(map(SkippedTicks.from_proto, schedule.skipped)),
            declared=schedule.declared,
        )
