"""Declaring schedules, and what operators do to them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from wakeline_broker.contract import Recurrence, Schedule
from wakeline_broker.core import schedules
from wakeline_broker.core.refusal import no_such
from wakeline_broker.shell.maintenance.ticker import Ticker
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.resends import done_before


class ScheduleView(NamedTuple):
    schedule: Schedule
    declared: bool
    """Whether a live worker declares it."""


class ScheduleAdmin:
    def __init__(self, runtime: Runtime, ticker: Ticker) -> None:
        self._runtime = runtime
        self._ticker = ticker

    async def declare(self, recurrences: Iterable[Recurrence]) -> None:
        for recurrence in recurrences:
            while not await self._declare(recurrence):
                pass
        self._ticker.changed.fire()

    async def all(self) -> list[ScheduleView]:
        runtime = self._runtime
        stored = await runtime.operator_read(self._ticker.store.schedules)
        workers = await runtime.operator_read(lambda: runtime.store.workers(runtime.now()))
        declared = {schedule_id for worker in workers for schedule_id in worker.schedules}
        stored.sort(key=lambda schedule: schedule.recurrence.id)
        return [ScheduleView(each, each.recurrence.id in declared) for each in stored]

    async def trigger(self, actor: str, schedule_id: str, job_id: str) -> None:
        runtime = self._runtime
        if done_before("schedule.trigger", schedule_id):
            return
        while not await runtime.guard(runtime.store.load(ids=[job_id])):
            schedule = await self._get(schedule_id)
            schedule, job = schedules.trigger(schedule, job_id, runtime.now())
            audit = runtime.audit(actor, "schedule.trigger", schedule_id, f"job {job_id}")
            if await self._ticker.save(schedule, job, audit):
                return

    async def pause(self, actor: str, schedule_id: str) -> None:
        await self._change(actor, "pause", schedule_id, lambda each: replace(each, paused=True))

    async def resume(self, actor: str, schedule_id: str) -> None:
        now = self._ticker.now_for
        await self._change(
            actor, "resume", schedule_id, lambda each: schedules.resume(each, now(each))
        )
        self._ticker.changed.fire()

    async def remove(self, actor: str, schedule_id: str) -> None:
        audit = self._runtime.audit(actor, "schedule.remove", schedule_id)
        if done_before(audit.action, schedule_id):
            return
        if not await self._runtime.guard(self._ticker.store.remove_schedule(schedule_id, audit)):
            raise no_such("schedule", "schedule_id", schedule_id)

    async def _declare(self, recurrence: Recurrence) -> bool:
        runtime, store = self._runtime, self._ticker.store
        stored = next(iter(await runtime.guard(store.schedules(recurrence.id))), None)
        schedule = schedules.declare(stored, recurrence, runtime.now(), runtime.clock.lead())
        if stored is None:
            return await runtime.guard(store.save_schedule(schedule, runtime.now()))
        return schedule == stored or await self._ticker.save(schedule)

    async def _change(
        self, actor: str, action: str, schedule_id: str, change: Callable[[Schedule], Schedule]
    ) -> None:
        while not done_before(f"schedule.{action}", schedule_id):
            before = await self._get(schedule_id)
            after = change(before)
            audit = self._runtime.audit(actor, f"schedule.{action}", schedule_id)
            if after == before or await self._ticker.save(after, audit=audit):
                return

    async def _get(self, schedule_id: str) -> Schedule:
        found = await self._runtime.guard(self._ticker.store.schedules(schedule_id))
        if not found:
            raise no_such("schedule", "schedule_id", schedule_id)
        return found[0]
