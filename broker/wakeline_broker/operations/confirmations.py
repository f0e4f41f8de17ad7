"""Counts the jobs for a confirmation, and keeps the action to those that it counted."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import Job, JobFilter, Reason, Span, State
from wakeline_broker.core import limits
from wakeline_broker.operations import search
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs

_PATIENCE = 3.0
_BATCH = 1000
_TIMELINE = 100


@dataclass(frozen=True)
class Cutoff:
    """When the operator looked. A job that has come to match since then is left alone."""

    time: float
    last_seq: int = limits.INT63
    """Where the count stopped, if it could not finish."""
    changed: set[str] = field(default_factory=set)
    """Ids that the same action has changed since, so that it can cancel jobs and delete them."""


class Counted(NamedTuple):
    jobs: int
    last_seq: int | None = None
    """Set if only the oldest were counted."""


@needs(Permission.VIEW)
async def count_jobs(caller: Caller, filter: JobFilter) -> Counted:
    """From the store's totals if they can tell, and otherwise by reading for a few seconds."""
    checked = search.check_filter(caller, filter)
    if filter == JobFilter(filter.states, filter.queue, filter.name):
        return Counted(await _total(caller, filter))
    if filter == JobFilter(queue=filter.queue, name=filter.name, error_group=filter.error_group):
        for group in await search.list_error_groups(caller, filter.queue):
            if (group.name, group.error) == (filter.name, filter.error_group):
                return Counted(group.jobs)
    jobs, span, deadline = 0, Span(oldest_first=True), time.monotonic() + _PATIENCE
    while True:
        found = await search.find(caller, checked, span, _BATCH)
        jobs += len(found.jobs)
        if not found.rest:
            return Counted(jobs)
        if jobs and time.monotonic() >= deadline:
            return Counted(jobs, found.rest.low - 1)
        span = found.rest


async def covered(
    caller: Caller, jobs: Sequence[Job], filter: JobFilter, cutoff: Cutoff | None
) -> list[Job]:
    """Of jobs that match the filter now, those that matched it at the cutoff."""
    if cutoff is None:
        return list(jobs)
    then = replace(filter, now=cutoff.time)
    return [job for job in jobs if job.id in cutoff.changed or await _matched(caller, job, then)]


async def _matched(caller: Caller, job: Job, then: JobFilter) -> bool:
    if job.enqueued_at > then.now or not then.matches_run(job):
        return False
    if job.ended_at is not None:
        return job.ended_at <= then.now
    if job.started_at is not None and job.started_at <= then.now:
        return True
    if then.worker_id or then.max_duration:  # These describe an attempt that began later.
        return False
    if not job.revision:  # Only a claim can have moved it.
        return job.state is not State.LEASED or State.SCHEDULED in then.states
    # No field says since when a job waits. Without history, its age has to do.
    steps = await caller.read(caller.store.timeline, job.id, _TIMELINE)
    if any(step.time > then.now and step.reason is Reason.REQUEUED for step in steps):
        return False
    before = [step for step in steps if step.time <= then.now]
    if then.error and any(step.failure for step in steps[len(before) :]):
        errors = [step.failure.searchable for step in before if step.failure]
        if not (errors and then.error.casefold() in errors[-1]):
            return False
    return not before or before[-1].state in then.states


async def _total(caller: Caller, filter: JobFilter) -> int:
    if filter.queue:
        caller.principal.require_queue(filter.queue)
    return sum(
        count.jobs
        for count in await caller.read(caller.store.counts)
        if caller.principal.reaches(count.queue)
        and filter.queue in ("", count.queue)
        and filter.name in ("", count.name)
        and (not filter.states or count.state in filter.states)
    )
