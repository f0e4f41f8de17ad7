"""Finding jobs by a filter, and grouping those that failed."""

import re

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import ErrorGroup, Found, Job, JobFilter, Span, error_groups
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import invalid
from wakeline_broker.operations import redaction
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs

_GROUPS = 1000
_WHOLE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}", re.IGNORECASE)


@needs(Permission.VIEW, Permission.ENQUEUE)
async def list_jobs(caller: Caller, filter: JobFilter, span: Span, limit: int) -> Found:
    if not filter.workflow_id:  # Whoever enqueued a workflow follows it by listing its steps.
        caller.principal.require(Permission.VIEW)
    limits.integer("limit", limit, 1, 1000)
    found = await find(caller, check_filter(caller, filter), span, limit)
    return Found(await redaction.failures(caller, found.jobs), found.rest)


@needs(Permission.VIEW)
async def list_error_groups(caller: Caller, queue: str = "") -> list[ErrorGroup]:
    """The largest first."""
    caller.principal.require(Permission.VIEW_SENSITIVE)
    groups: dict[tuple[str, str], ErrorGroup] = {}
    for each in _queues_to_search(caller, limits.label("queue", queue)):
        for group in await caller.read(caller.store.error_groups, each, _GROUPS):
            if alike := groups.get(key := (group.name, group.error)):
                latest = max(group, alike, key=lambda group: group.example_ended_at)
                groups[key] = replace(latest, jobs=group.jobs + alike.jobs)
            else:
                groups[key] = group
    return sorted(groups.values(), key=lambda group: -group.jobs)[:_GROUPS]


def check_filter(caller: Caller, filter: JobFilter) -> JobFilter:
    """Gives the filter with which to search for this caller."""
    for field in ("queue", "name", "key", "tag", "error", "worker_id", "schedule_id", "id_suffix"):
        limits.label(f"filter.{field}", getattr(filter, field))
    since = limits.instant("filter.since", filter.since)
    if limits.instant("filter.until", filter.until) and filter.until <= since:
        raise invalid("filter.until", filter.until, f"after filter.since, which is {since}")
    least = limits.duration("filter.min_duration", filter.min_duration)
    if 0 < limits.duration("filter.max_duration", filter.max_duration) < least:
        expected = f"at least filter.min_duration, which is {least}"
        raise invalid("filter.max_duration", filter.max_duration, expected)
    if least or filter.max_duration:
        filter = replace(filter, now=caller.runtime.now())
    if len(filter.error_group) > error_groups.LENGTH or "\0" in filter.error_group:
        raise invalid("filter.error_group", filter.error_group, "the error of a listed group")
    if filter.workflow_id:
        limits.job_id("filter.workflow_id", filter.workflow_id)
    # A search by error would tell its text, a guess at a time.
    if filter.error or filter.error_group:
        caller.principal.require(Permission.VIEW_SENSITIVE)
    # Nor may it spell out the id of a parent in another queue.
    guesses = caller.limited and filter.error and not _WHOLE_ID.search(filter.error)
    return replace(filter, hides_parents=True) if guesses else filter


async def find(caller: Caller, filter: JobFilter, span: Span, limit: int) -> Found:
    """Each queue is searched alone, so not even the cursor tells of a match in another.

    The jobs are not redacted.
    """
    jobs: list[Job] = []
    covered, rest = span, None
    for queue in _queues_to_search(caller, filter.queue):
        page = await caller.read(caller.store.find, replace(filter, queue=queue), covered, limit)
        if page.rest:  # The page ends where this search stopped, so no other need look further.
            last = page.rest.low - 1 if span.oldest_first else page.rest.high + 1
            covered, rest = span.through(last), span.beyond(last)
        jobs = [job for job in jobs if covered.low <= job.seq <= covered.high]
        jobs += [job for job in page.jobs if filter.matches_run(job)]
        jobs.sort(key=lambda job: job.seq, reverse=not span.oldest_first)
        if len(jobs) > limit:
            del jobs[limit:]
            covered, rest = span.through(jobs[-1].seq), span.beyond(jobs[-1].seq)
    return Found(jobs, rest)


def _queues_to_search(caller: Caller, queue: str) -> list[str]:
    """An empty name stands for every queue, so a caller that has no queue gets an empty list."""
    if queue or not caller.limited:
        caller.principal.require_queue(queue)
        return [queue]
    return sorted(caller.principal.queues or ())
