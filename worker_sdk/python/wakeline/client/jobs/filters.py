"""Which jobs a list or a bulk action is about, and the list itself."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, TypedDict
from uuid import UUID

from wakeline.errors import Refused, to_seconds
from wakeline.limits import Key, check_instant, check_key, check_label
from wakeline.records.jobs import JobStatus, State, check_states
from wakeline.transport.connection import Connected
from wakeline.transport.paging import Listing
from wakeline.v1.job_pb2 import JobFilter, ListJobsRequest
from wakeline_protocol.filters import GUARD, needs_guard

_JOBS_PER_PAGE = 500


class Filter(TypedDict, total=False):
    """A job must match every keyword that is given. None matches everything."""

    states: Iterable[State] | None
    queue: str | None
    name: str | None
    key: Key | None
    tag: Key | None
    error: str | None
    error_group: str | None
    since: datetime | None
    until: datetime | None
    workflow_id: str | UUID | None
    worker_id: str | None
    schedule_id: str | None
    min_duration: float | timedelta | None
    max_duration: float | timedelta | None


def check_filter(wanted: Filter) -> JobFilter:
    fields: dict[str, Any] = {}
    value: Any
    for keyword, value in wanted.items():
        if keyword not in Filter.__annotations__:
            known = ", ".join(Filter.__annotations__)
            raise TypeError(f"there is no filter {keyword!r}; use {known}")
        if value is None:
            continue
        if keyword == "states":
            fields[keyword] = [state.to_proto() for state in check_states(value)]
        elif keyword in ("since", "until"):
            fields[keyword] = check_instant(keyword, value)
        elif keyword in ("min_duration", "max_duration"):
            fields[keyword] = to_seconds(keyword, value)
            if not fields[keyword]:  # The protocol would read it as no bound.
                raise Refused(f"{keyword} is 0 s; give more, or leave it out", field=keyword)
        elif keyword in ("key", "tag", "workflow_id"):
            fields[keyword] = check_key(keyword, value)
        elif keyword == "error_group" and value:  # The broker's own text, which is no label.
            fields[keyword] = value
        else:
            fields[keyword] = check_label(keyword, value)
    checked = JobFilter(**fields)
    if checked.until and checked.since > checked.until:
        raise Refused("since is later than until, so nothing can match; swap them", field="since")
    if needs_guard(checked):
        checked.states.append(GUARD)
    return checked


@contextmanager
def explaining_old_brokers() -> Iterator[None]:
    """The states were checked here, so one that the broker refuses is the guard."""
    try:
        yield
    except Refused as refused:
        if refused.field != "filter.states":
            raise
        complaint = "the broker is too old to select by worker, schedule or duration; upgrade it"
        raise Refused(complaint, reason="UNSUPPORTED", field="filter") from None


class _Jobs(Listing[JobStatus]):
    def __iter__(self) -> Iterator[JobStatus]:
        with explaining_old_brokers():
            yield from super().__iter__()

    async def __aiter__(self) -> AsyncIterator[JobStatus]:
        with explaining_old_brokers():
            async for job in super().__aiter__():
                yield job


def list_jobs(app: Connected, filter: Filter, *, oldest_first: bool) -> Listing[JobStatus]:
    return _Jobs(
        app,
        lambda s: s.jobs.ListJobs,
        ListJobsRequest(
            filter=check_filter(filter), limit=_JOBS_PER_PAGE, oldest_first=oldest_first
        ),
        lambda page: map(JobStatus.from_proto, page.jobs),
    )
