"""Checks a schedule where it is declared."""

from datetime import UTC, timedelta, tzinfo
from typing import Any, Literal, TypeAlias, get_args
from zoneinfo import ZoneInfo

from wakeline.client.enqueueing.enqueue import Call
from wakeline.client.enqueueing.options import RULES
from wakeline.errors import to_seconds
from wakeline.v1.job_pb2 import NewJob
from wakeline.v1.schedule_pb2 import ScheduleDeclaration
from wakeline_protocol.cron import check
from wakeline_protocol.cron_spelling import check_plain_meaning
from wakeline_protocol.zones import zone_named

Missed: TypeAlias = Literal["coalesce", "skip"]

MIN_EVERY_SECONDS = 0.1


def declaration(
    schedule_id: str,
    cron: str | None,
    call: Call[Any] | None,
    *,
    every: float | timedelta | None,
    timezone: str | tzinfo | None,
    missed: Missed,
    overlap: bool,
) -> ScheduleDeclaration:
    """Raises ValueError, with the remedy, if the schedule cannot work."""
    if not isinstance(call, Call):
        raise ValueError("it needs a call to enqueue; write call=job.call(...)")
    if call.template.transaction is not None:
        raise ValueError("its call sets transaction, which a schedule cannot use; drop it")
    if missed not in get_args(Missed):
        raise ValueError(f"missed is {missed!r}; use 'coalesce' or 'skip'")
    for option, rule in RULES.items():
        if not rule.in_schedules and call.template.fields.get(rule.field):
            raise ValueError(f"its call sets {option}, which a schedule cannot use; drop it")
    declared = ScheduleDeclaration(
        id=schedule_id,
        job=NewJob(payload=call.payload, **call.template.fields),
        skip_missed=missed == "skip",
        no_overlap=not overlap,
    )
    if every is None:
        if not isinstance(cron, str):
            raise ValueError("it needs a cron expression, such as '30 2 * * *', or every=")
        declared.timezone = _zone_name(timezone)
        check(cron, declared.timezone)
        check_plain_meaning(cron)
        declared.cron = cron
    elif cron is not None:
        raise ValueError("both cron and every are given; keep one")
    elif timezone is not None:
        raise ValueError("an interval has no timezone; drop it, or use a cron expression")
    elif (seconds := to_seconds("every", every)) < MIN_EVERY_SECONDS:
        raise ValueError(f"every is {seconds:g} s; it must be at least {MIN_EVERY_SECONDS} s")
    else:
        declared.every_seconds = seconds
    return declared


def _zone_name(timezone: str | tzinfo | None) -> str:
    if timezone is UTC:
        return "UTC"
    if isinstance(timezone, ZoneInfo) and timezone.key:
        return timezone.key
    if not isinstance(timezone, str | None):
        raise ValueError(f"timezone is {timezone!r}; give its name, such as 'Europe/Berlin'")
    return zone_named(timezone).key if timezone else ""
