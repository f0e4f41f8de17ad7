"""Turns schedules' ticks into jobs."""

import logging
from contextlib import suppress

from msgspec.structs import replace

from wakeline_broker.contract import (
    TERMINAL,
    Audit,
    BusySchedules,
    JobFilter,
    NewJob,
    Recurrence,
    Schedule,
    Schedules,
    Span,
    State,
)
from wakeline_broker.core import schedules
from wakeline_broker.core.refusal import Refusal, unsupported
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.wakeup import Wakeup
from wakeline_broker.shell.writing.changes import work_in
from wakeline_protocol import cron

log = logging.getLogger("wakeline.broker")


class ScheduleTicker:
    """Every broker runs one. The store takes only the first decision on each cursor."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._unreadable: set[tuple[str, str]] = set()
        self.changed = Wakeup()

    @property
    def store(self) -> Schedules:
        if not isinstance(self._runtime.store, Schedules):
            raise unsupported("schedules")
        return self._runtime.store

    async def run(self) -> None:
        runtime = self._runtime
        while isinstance(runtime.store, Schedules):
            wake_at = runtime.now() + runtime.poll_interval
            with suppress(Refusal):
                wake_at = await self.tick()
            await self.changed.wait(wake_at - runtime.now())

    async def tick(self) -> float:
        """Deal with every schedule that is due. Gives the time to look again."""
        runtime = self._runtime
        wake_at = runtime.now() + runtime.poll_interval
        far_ahead = schedules.is_far_ahead(runtime.clock.lead())
        due_by = None if far_ahead else wake_at
        for schedule in await runtime.guard(self.store.schedules(due_by=due_by)):
            if schedule.paused or not self._can_read(schedule.recurrence):
                continue
            if (
                far_ahead
                and (back := schedules.return_to(schedule, runtime.clock.date())) != schedule
            ):
                await self.save(back)
                continue
            if schedule.next_tick is not None and schedule.next_tick <= self.now_for(schedule):
                busy = schedule.recurrence.no_overlap and await self._is_busy(schedule.recurrence)
                schedule, job = schedules.tick(schedule, busy, self.now_for(schedule))
                await self.save(schedule, job)
            if schedule.next_tick is not None:
                wake_at = min(
                    wake_at, schedule.next_tick + (runtime.now() - self.now_for(schedule))
                )
        return wake_at

    def now_for(self, schedule: Schedule) -> float:
        clock = self._runtime.clock
        return schedules.now_for(schedule, clock.now(), clock.lead())

    async def save(
        self, schedule: Schedule, job: NewJob | None = None, audit: Audit | None = None
    ) -> bool:
        """Store a decision on a schedule as it was loaded, unless another came first."""
        runtime, schedule = self._runtime, replace(schedule, revision=schedule.revision + 1)
        saved = await runtime.guard(self.store.save_schedule(schedule, runtime.now(), job, audit))
        if saved and job:
            runtime.hints.committed(work_in([job]))
        return saved

    async def _is_busy(self, recurrence: Recurrence) -> bool:
        runtime, store = self._runtime, self._runtime.store
        if isinstance(store, BusySchedules):
            return await runtime.guard(store.is_busy(recurrence.id))
        unfinished = JobFilter(frozenset(State) - TERMINAL, name=recurrence.job.name)
        span: Span | None = Span()
        while span:
            found = await runtime.guard(store.find(unfinished, span, 1000))
            if any(job.origin and job.origin.schedule_id == recurrence.id for job in found.jobs):
                return True
            span = found.rest
        return False

    def _can_read(self, recurrence: Recurrence) -> bool:
        """The broker that took the declaration may know time zones that this one does not."""
        timing = recurrence.cron, recurrence.timezone
        if recurrence.cron and timing not in self._unreadable:
            try:
                cron.check(*timing)
            except ValueError as error:
                log.error("leaving schedule %r to other brokers: %s", recurrence.id, error)
                self._unreadable.add(timing)
        return timing not in self._unreadable
