"""The options that select jobs, for the list and for the bulk actions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, cast

from cyclopts import Parameter, Token

from wakeline.client.jobs.filters import Filter
from wakeline_broker.cli.options import (
    NameFilter,
    QueueFilter,
    States,
    duration,
    option,
)
from wakeline_broker.core.durations import parse_duration


def _time(variable: str, summary: str) -> Parameter:
    return option(variable, summary, converter=_instant, metavar="TIME")


def _instant(_: object, tokens: Sequence[Token]) -> datetime:
    text = tokens[0].value.strip()
    try:
        if text[-1:].islower():
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time; write an age such as 2h, or 2025-03-30T14:00"
        ) from None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Filters:
    state: States = ()
    name: NameFilter = None
    queue: QueueFilter = None
    key: Annotated[str | None, option("KEY", "Only jobs with this key.")] = None
    tag: Annotated[str | None, option("TAG", "Only jobs with this tag.")] = None
    error: Annotated[
        str | None, option("ERROR", "Only jobs whose latest failure holds this text.")
    ] = None
    error_group: Annotated[
        str | None, option("ERROR_GROUP", "Only jobs under this error in `jobs errors`.")
    ] = None
    since: Annotated[
        datetime | None, _time("SINCE", "Only jobs enqueued since an age, such as 2h, or a time.")
    ] = None
    until: Annotated[
        datetime | None, _time("UNTIL", "Only jobs enqueued before an age or a time.")
    ] = None
    workflow: Annotated[str | None, option("WORKFLOW", "Only the steps of this workflow.")] = None
    worker: Annotated[
        str | None, option("WORKER", "Only jobs that this worker is running, or ended.")
    ] = None
    schedule: Annotated[str | None, option("SCHEDULE", "Only the jobs of this schedule.")] = None
    min_duration: Annotated[
        float | None, duration("MIN_DURATION", "Only jobs that have run for at least this long.")
    ] = None
    max_duration: Annotated[
        float | None, duration("MAX_DURATION", "Only jobs that have run for at most this long.")
    ] = None

    def keywords(self) -> Filter:
        given = asdict(self)
        given["states"], given["workflow_id"] = given.pop("state"), given.pop("workflow")
        given["worker_id"], given["schedule_id"] = given.pop("worker"), given.pop("schedule")
        return cast(Filter, given)


NO_FILTERS = Filters()
