"""Gives a handler the parents that ran one job, with their outputs in that job's own type."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from wakeline.client.job import Job
from wakeline.client.jobs.parents import Parent, list_parents, read_output, read_parent
from wakeline.errors import JobNotFound
from wakeline.records.jobs import State
from wakeline.transport.paging import Listing
from wakeline.v1.job_pb2 import ListParentsResponse

T = TypeVar("T")


def parents_of_kind(child_id: str, job: Job[..., Any, T]) -> Listing[Parent[T]]:
    decode = job.definition.signature.decode_output
    return _for_handler(child_id, job, lambda each: [read_parent(each, decode)])


def outputs_of_kind(child_id: str, job: Job[..., Any, T]) -> Listing[T]:
    decode, succeeded = job.definition.signature.decode_output, State.SUCCEEDED.to_proto()
    return _for_handler(
        child_id,
        job,
        lambda each: [read_output(each.output, decode)] if each.state == succeeded else [],
    )


def _for_handler(
    child_id: str, job: Job[..., Any, Any], read: Callable[[ListParentsResponse.Parent], list[T]]
) -> Listing[T]:
    names = {job.name, *job.definition.aliases}

    def of_kind(parent: ListParentsResponse.Parent) -> list[T]:
        # It may have been of this kind, and leaving it out would give a wrong answer quietly.
        if not parent.name:
            raise JobNotFound(
                f"job {child_id}'s parent {parent.job_id} has been purged with its output; "
                "enqueue both again"
            )
        return read(parent) if parent.name in names else []

    # An outage of the broker must not cost the handler its attempt.
    return list_parents(job._app, child_id, of_kind, patience=math.inf)
