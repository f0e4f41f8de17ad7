"""ScheduleService."""

from wakeline.v1 import schedule_pb2 as pb
from wakeline_broker.contract import Recurrence
from wakeline_broker.core import limits
from wakeline_broker.operations import schedules
from wakeline_broker.rpc import job_messages
from wakeline_broker.rpc.messages import from_record
from wakeline_broker.rpc.paging import page_after
from wakeline_broker.rpc.service import Service


class ScheduleService(Service):
    async def DeclareSchedules(
        self, request: pb.DeclareSchedulesRequest
    ) -> pb.DeclareSchedulesResponse:
        limits.batch("schedules", request.schedules, limits.DECLARATIONS)  # Before reading them.
        await schedules.declare_schedules(self.caller, [*map(_read_recurrence, request.schedules)])
        return pb.DeclareSchedulesResponse()

    async def ListSchedules(self, request: pb.ListSchedulesRequest) -> pb.ListSchedulesResponse:
        views = await schedules.list_schedules(self.caller)
        page, cursor = page_after(
            request.cursor, views, lambda v: v.schedule.recurrence.id, _schedule
        )
        return pb.ListSchedulesResponse(schedules=page, next_cursor=cursor)

    async def TriggerSchedule(
        self, request: pb.TriggerScheduleRequest
    ) -> pb.TriggerScheduleResponse:
        await schedules.trigger_schedule(self.caller, request.schedule_id, request.job_id)
        return pb.TriggerScheduleResponse()

    async def PauseSchedule(self, request: pb.PauseScheduleRequest) -> pb.PauseScheduleResponse:
        await schedules.pause_schedule(self.caller, request.schedule_id)
        return pb.PauseScheduleResponse()

    async def ResumeSchedule(self, request: pb.ResumeScheduleRequest) -> pb.ResumeScheduleResponse:
        await schedules.resume_schedule(self.caller, request.schedule_id)
        return pb.ResumeScheduleResponse()

    async def RemoveSchedule(self, request: pb.RemoveScheduleRequest) -> pb.RemoveScheduleResponse:
        await schedules.remove_schedule(self.caller, request.schedule_id)
        return pb.RemoveScheduleResponse()


def _read_recurrence(message: pb.ScheduleDeclaration) -> Recurrence:
    return Recurrence(
        id=message.id,
        cron=limits.required_label("cron", message.cron) if message.HasField("cron") else "",
        timezone=message.timezone or "UTC",
        every=message.every_seconds,
        job=job_messages.read_template(message.job),
        skip_missed=message.skip_missed,
        no_overlap=message.no_overlap,
    )


def _schedule(view: schedules.ScheduleView) -> pb.Schedule:
    schedule, recurrence = view.schedule, view.schedule.recurrence
    timing = {} if recurrence.cron else {"cron": None, "every_seconds": recurrence.every}
    job = job_messages.template(recurrence.job)
    return from_record(
        pb.Schedule,
        schedule,
        declaration=from_record(pb.ScheduleDeclaration, recurrence, job=job, **timing),
        next_tick=None if schedule.paused else schedule.next_tick,
        skipped=[from_record(pb.SkippedTicks, run) for run in schedule.skipped],
        declared=view.declared,
    )
