"""ScheduleService."""

import uuid

from msgspec.structs import asdict

from wakeline.v1 import job_pb2, schedule_pb2
from wakeline_broker.contract import Recurrence
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal, invalid
from wakeline_broker.rpc import job_messages
from wakeline_broker.rpc.paging import page_by_name
from wakeline_broker.rpc.routing import Context, actor_of, scope_of
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.schedules import ScheduleView
from wakeline_protocol import cron

_PER_TICK = {"id", "delay_seconds", "due_at", "after", "after_end", "unique_key", "step"}


class ScheduleService:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._schedules = broker.schedules

    async def DeclareSchedules(
        self, request: schedule_pb2.DeclareSchedulesRequest, context: Context
    ) -> schedule_pb2.DeclareSchedulesResponse:
        limits.batch("schedules", request.schedules, limits.DECLARATIONS)
        await self._schedules.declare([_read_recurrence(each) for each in request.schedules])
        return schedule_pb2.DeclareSchedulesResponse()

    async def ListSchedules(
        self, request: schedule_pb2.ListSchedulesRequest, context: Context
    ) -> schedule_pb2.ListSchedulesResponse:
        views = await scope_of(self._broker, context).schedules()
        page, cursor = page_by_name(
            views, request.cursor, lambda view: view.schedule.recurrence.id, _schedule
        )
        return schedule_pb2.ListSchedulesResponse(schedules=page, next_cursor=cursor)

    async def TriggerSchedule(
        self, request: schedule_pb2.TriggerScheduleRequest, context: Context
    ) -> schedule_pb2.TriggerScheduleResponse:
        job_id = limits.job_id("job_id", request.job_id)
        await self._schedules.trigger(actor_of(context), _id(request.schedule_id), job_id)
        return schedule_pb2.TriggerScheduleResponse()

    async def PauseSchedule(
        self, request: schedule_pb2.PauseScheduleRequest, context: Context
    ) -> schedule_pb2.PauseScheduleResponse:
        await self._schedules.pause(actor_of(context), _id(request.schedule_id))
        return schedule_pb2.PauseScheduleResponse()

    async def ResumeSchedule(
        self, request: schedule_pb2.ResumeScheduleRequest, context: Context
    ) -> schedule_pb2.ResumeScheduleResponse:
        await self._schedules.resume(actor_of(context), _id(request.schedule_id))
        return schedule_pb2.ResumeScheduleResponse()

    async def RemoveSchedule(
        self, request: schedule_pb2.RemoveScheduleRequest, context: Context
    ) -> schedule_pb2.RemoveScheduleResponse:
        await self._schedules.remove(actor_of(context), _id(request.schedule_id))
        return schedule_pb2.RemoveScheduleResponse()


def _id(schedule_id: str) -> str:
    return limits.required_label("schedule_id", schedule_id)


def _read_recurrence(message: schedule_pb2.ScheduleDeclaration) -> Recurrence:
    schedule_id = _id(message.id)
    timezone = limits.label("timezone", message.timezone) or "UTC"
    if message.HasField("cron"):
        try:
            cron.check(limits.required_label("cron", message.cron), timezone)
        except ValueError as error:
            complaint = f"schedule {schedule_id!r}: {error}"
            raise Refusal(Cause.INVALID_VALUE, complaint, field="cron") from error
    elif limits.duration("every_seconds", message.every_seconds) < 0.1:
        raise invalid("every_seconds", message.every_seconds, "at least 0.1, or cron must be set")
    for field, value in message.job.ListFields():
        if field.name in _PER_TICK:
            raise invalid(f"job.{field.name}", str(value), "unset in a schedule")
    template = job_pb2.NewJob(id=str(uuid.UUID(int=0)))
    template.MergeFrom(message.job)
    return Recurrence(
        id=schedule_id,
        cron=message.cron,
        timezone=timezone,
        every=message.every_seconds,
        job=job_messages.read_job(template, now=0.0),
        skip_missed=message.skip_missed,
        no_overlap=message.no_overlap,
    )


def _schedule(view: ScheduleView) -> schedule_pb2.Schedule:
    schedule, recurrence = view.schedule, view.schedule.recurrence
    job = recurrence.job
    declaration = schedule_pb2.ScheduleDeclaration(
        id=recurrence.id,
        timezone=recurrence.timezone,
        job=job_pb2.NewJob(
            name=job.name, queue=job.queue, key=job.key, priority=job.priority, tags=job.tags
        ),
        skip_missed=recurrence.skip_missed,
        no_overlap=recurrence.no_overlap,
    )
    if recurrence.cron:
        declaration.cron = recurrence.cron
    else:
        declaration.every_seconds = recurrence.every
    return schedule_pb2.Schedule(
        declaration=declaration,
        paused=schedule.paused,
        next_tick=0 if schedule.paused else schedule.next_tick or 0,
        last_job_id=schedule.last_job_id,
        last_tick=schedule.last_tick,
        skipped=(schedule_pb2.SkippedTicks(**asdict(run)) for run in schedule.skipped),
        declared=view.declared,
    )
