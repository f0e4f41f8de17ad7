"""The schedules capability."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from wakeline_broker.contract.audit import Audit
from wakeline_broker.contract.jobs import NewJob


class Recurrence(Struct, frozen=True, kw_only=True):
    """A schedule as code declares it. It has either `cron` or `every`."""

    id: str
    cron: str = ""
    timezone: str = "UTC"
    every: float = 0.0
    job: NewJob
    """Each tick gives it an id, a due time and an origin."""
    skip_missed: bool = False
    no_overlap: bool = False


class SkippedTicks(Struct, frozen=True):
    first: float
    last: float
    count: int
    reason: str


class Schedule(Struct, frozen=True, kw_only=True):
    recurrence: Recurrence
    created_at: float
    revision: int = 0
    next_tick: float | None
    """The cursor: the first tick that is not dealt with. None if there will be no more."""
    paused: bool = False
    last_job_id: str = ""
    earlier_job_ids: tuple[str, ...] = ()
    """Unused. A store need not keep it."""
    last_tick: float = 0.0
    skipped: tuple[SkippedTicks, ...] = ()


@runtime_checkable
class Schedules(Protocol):
    """Without this capability, schedules are refused."""

    async def schedules(
        self, schedule_id: str | None = None, *, due_by: float | None = None
    ) -> list[Schedule]:
        """All, or the one with this id, or the unpaused ones that tick by then, in any order."""

    async def save_schedule(
        self, schedule: Schedule, now: float, job: NewJob | None = None, audit: Audit | None = None
    ) -> bool:
        """Store the schedule and enqueue the job, both or neither.

        Revision 0 creates it. Any other needs a stored one with the same `created_at`, whose
        revision is one less.
        """

    async def remove_schedule(self, schedule_id: str, audit: Audit) -> bool: ...


class ScheduleChange(NamedTuple):
    schedule: Schedule
    job: NewJob | None = None


@runtime_checkable
class ScheduleBatches(Protocol):
    """Without this capability, each tick is a commit of its own."""

    async def save_schedules(self, changes: Sequence[ScheduleChange], now: float) -> list[bool]:
        """As `save_schedule` for each, in one commit. No two have the same id."""


@runtime_checkable
class BusySchedules(Protocol):
    """Without this capability, a tick that may not overlap searches the unfinished jobs."""

    async def busy_schedules(self, schedule_ids: Collection[str]) -> set[str]:
        """Those of the ids under which an unfinished job was made, with a saved schedule.

        Requeueing such a job raises the revision of a schedule with `no_overlap`, in one commit.
        """
