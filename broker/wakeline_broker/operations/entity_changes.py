"""Finds the changes of entities that must not be requeued, since their state is stale."""

from wakeline_broker.contract import Job, JobFilter, Span
from wakeline_broker.operations.caller import Caller
from wakeline_protocol.entity_changes import is_change_job


def is_change(job: Job) -> bool:
    return is_change_job(job.name, job.key, job.origin.workflow_id if job.origin else "")


async def is_superseded(caller: Caller, job: Job) -> bool:
    span = Span(low=job.seq + 1, oldest_first=True) if is_change(job) else None
    while span:
        search = caller.store.find(JobFilter(name=job.name, key=job.key), span, 1)
        if (found := await caller.runtime.guard(search)).jobs:
            return True
        span = found.rest
    return False
