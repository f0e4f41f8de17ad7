"""The shape of a batch of jobs with parents, a workflow's status, and which steps come back."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from wakeline_broker.contract import FAILED, TERMINAL, Change, Job, NewJob, State, Workflow
from wakeline_broker.core import machine
from wakeline_broker.core.refusal import Cause, Refusal

STATUSES: dict[str, frozenset[State]] = {
    "running": frozenset(State) - TERMINAL,
    "failed": FAILED,
    "cancelled": frozenset({State.CANCELLED}),
    "succeeded": frozenset(),
}
"""A workflow has the first status in whose states it has a step, or else the last."""


def arrange(
    jobs: Mapping[int, NewJob], missing: Collection[str]
) -> tuple[dict[int, NewJob], dict[int, Refusal]]:
    """Put parents before their children, and otherwise keep the order of the indexes.

    A job is refused if it is in a cycle, has a parent in `missing`, or descends from such a job.
    """
    in_batch = {job.id for job in jobs.values()}
    children: defaultdict[str, list[int]] = defaultdict(list)
    unplaced: dict[int, set[str]] = {}
    for index, job in jobs.items():
        unplaced[index] = {p.id for p in job.parents if p.id in in_batch or p.id in missing}
        for parent_id in unplaced[index]:
            children[parent_id].append(index)

    ready = sorted(index for index, parents in unplaced.items() if not parents)
    arranged: dict[int, NewJob] = {}
    while ready:
        index = heapq.heappop(ready)
        job = arranged[index] = jobs[index]
        del unplaced[index]
        for child in children.pop(job.id, ()):
            unplaced[child].remove(job.id)
            if not unplaced[child]:
                heapq.heappush(ready, child)
    return arranged, {index: _refusal(parents, in_batch) for index, parents in unplaced.items()}


def _refusal(parents: set[str], in_batch: set[str]) -> Refusal:
    if absent := parents - in_batch:
        message = (
            f"the parent {min(absent)} does not exist; enqueue it first or in the same batch, and "
            "before retention purges it"
        )
        return Refusal(Cause.NOT_FOUND, message, field="after")
    message = (
        f"the parent {min(parents)} can never run, because of a cycle or a missing parent among "
        "its ancestors; a job may not depend on itself, directly or through others"
    )
    return Refusal(Cause.INVALID_VALUE, message, field="after")


def status(workflow: Workflow) -> str:
    held = (name for name, states in STATUSES.items() if states & workflow.steps.keys())
    return next(held, "succeeded")


def cancelled_by_a_parent(job: Job) -> bool:
    """It was still waiting, so the failure is not a handler's that has the same name."""
    failure = job.failure if job.state is State.CANCELLED and job.parents_left else None
    return failure is not None and failure.type == machine.PARENT_FAILED


def requeue(job: Job, due_at: float) -> Change | None:
    """Requeue a job, so that the steps that were cancelled because of it follow."""
    change = machine.requeue(job, due_at)
    return change and replace(change, marks_children=True)


def revive(jobs: Sequence[Job], blockers: Mapping[int, set[int]], now: float) -> list[Change]:
    """Requeue the steps that a parent's failure cancelled, and that no parent blocks any more."""
    changes: list[Change] = []
    revived: set[int] = set()
    for job in sorted(jobs, key=lambda job: job.seq):  # Parents come first.
        is_step = job.origin and job.origin.workflow_id
        free = blockers.get(job.seq, set()) <= revived
        if is_step and free and cancelled_by_a_parent(job) and (change := requeue(job, now)):
            changes.append(change)
            revived.add(job.seq)
    return changes
