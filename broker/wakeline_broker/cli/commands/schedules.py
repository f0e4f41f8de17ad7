"""`wakeline schedules`."""

from typing import Annotated

from cyclopts import App, Parameter

from wakeline import ScheduleStatus
from wakeline_broker.cli.options import DEFAULT_CLIENT, Client
from wakeline_broker.cli.output import local_time, print_done, print_rows

schedules = App(name="schedules", help="List, trigger, pause and remove schedules.")

ScheduleId = Annotated[str, Parameter(help="The schedule's id.")]


@schedules.command(name="list")
def list_schedules(*, client: Client = DEFAULT_CLIENT) -> None:
    """List the schedules, with their next ticks."""
    print_rows(
        client.connect().admin.schedules(),
        {
            "id": lambda schedule: schedule.id,
            "when": _when,
            "name": lambda schedule: schedule.name,
            "next": lambda schedule: "paused" if schedule.paused else schedule.next_tick,
            "last": lambda schedule: schedule.last_tick,
            "declared": lambda schedule: "yes" if schedule.declared else "by no live worker",
            "last skipped": _last_skipped,
        },
        json=client.json,
        empty="There is no schedule. Declare one with app.schedule, and start a worker.",
    )


schedules.default(list_schedules)


@schedules.command
def trigger(schedule_id: ScheduleId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """Enqueue a schedule's job now, and print its id."""
    job_id = client.connect().admin.trigger_schedule(schedule_id).id
    print_done(job_id, {"id": job_id}, json=client.json)


@schedules.command
def pause(schedule_id: ScheduleId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """Stop a schedule from ticking."""
    client.connect().admin.pause_schedule(schedule_id)
    print_done(f"{schedule_id} is paused", {"id": schedule_id, "paused": True}, json=client.json)


@schedules.command
def resume(schedule_id: ScheduleId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """End a pause. The ticks that it covered are skipped."""
    client.connect().admin.resume_schedule(schedule_id)
    print_done(f"{schedule_id} is resumed", {"id": schedule_id, "paused": False}, json=client.json)


@schedules.command
def remove(schedule_id: ScheduleId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """Delete a schedule, but not its jobs."""
    client.connect().admin.remove_schedule(schedule_id)
    message = f"{schedule_id} is removed, until a worker that declares it starts"
    print_done(message, {"id": schedule_id, "removed": True}, json=client.json)


def _when(schedule: ScheduleStatus) -> str:
    if schedule.cron:
        return f"{schedule.cron} ({schedule.timezone})"
    return f"every {schedule.every:.12g}s"


def _last_skipped(schedule: ScheduleStatus) -> str | None:
    if not schedule.skipped:
        return None
    run = schedule.skipped[-1]
    return f"{run.count:,} ({run.reason}) up to {local_time(run.last)}"
