"""Enqueueing a batch of jobs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from wakeline_broker.access import Permission
from wakeline_broker.contract import NewJob
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.operations import scope
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs

T = TypeVar("T")

PART = 250


@needs(Permission.ENQUEUE)
async def enqueue(
    caller: Caller, given: Sequence[T], read: Callable[[T], NewJob], *, small: bool = False
) -> dict[int, str | Refusal]:
    """For each job that is not created, gives its duplicate's id or its refusal, by its index.

    `read` makes a checked record of a job as it was given, or refuses it. It is called late, so
    that the store writes the first jobs while the others are being read. A `small` batch is one
    part of few bytes, and does not wait behind large ones.
    """
    limits.batch("jobs", given)
    refused: dict[int, Refusal] = {}

    def parts() -> Iterator[dict[int, NewJob]]:
        jobs: dict[int, NewJob] = {}
        for index, each in enumerate(given):
            if len(jobs) == PART:
                yield jobs
                jobs = {}
            try:
                jobs[index] = read(each)
            except Refusal as refusal:
                refused[index] = refusal
        yield jobs

    write = caller.broker.enqueues.write
    if not caller.limited:
        return await write(parts(), small=small) | refused
    read_parts = list(parts())
    jobs = {index: job for part in read_parts for index, job in part.items()}
    refused |= await jobs_denied(caller, jobs)
    allowed = ({i: job for i, job in part.items() if i not in refused} for part in read_parts)
    answers = await write(allowed, small=small)
    # A key's holder that is gone by now is hidden too, since nothing says where it was.
    holders = {i: id for i, id in answers.items() if isinstance(id, str) and id != jobs[i].id}
    reached = await scope.jobs_reached(caller, set(holders.values()))
    return answers | {i: scope.TAKEN for i, id in holders.items() if not reached.get(id)} | refused


async def jobs_denied(caller: Caller, jobs: Mapping[int, NewJob]) -> dict[int, Refusal]:
    """A job may read its parents' outputs, so they must be within reach as well."""
    principal = caller.principal
    named = {parent.id for job in jobs.values() for parent in job.parents}
    # A parent in this batch may turn out to be a job that is stored under one of its other ids.
    same = [
        ids
        for job in jobs.values()
        if job.alias_ids and named.intersection(ids := {job.id, *job.alias_ids})
    ]
    beyond = await scope.jobs_beyond(caller, named.union(*same))
    beyond = beyond.union(*(ids for ids in same if ids & beyond))
    # The holder of a unique key stands in for a parent, and it may be in any queue.
    unique = {job.id for job in jobs.values() if job.unique_key}
    denied: dict[int, Refusal] = {}
    for index, job in jobs.items():
        parents = [parent.id for parent in job.parents]
        try:
            principal.require_queue(job.queue)
            if found := beyond.intersection(parents):
                raise principal.beyond(f"the parent {min(found)}")
            if unique.intersection(parents):
                why = "is limited to some queues; enqueue a parent that has a unique key first"
                raise principal.denied(why, "after")
        except Refusal as refusal:
            denied[index] = refusal
    return denied
