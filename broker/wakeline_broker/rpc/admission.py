"""Checks a request against a token's queues, and narrows "every queue" to them.

Each check gets every request of its call before the service does, and may change it.
"""

from collections.abc import Sequence
from typing import Any

from wakeline.v1 import job_pb2, observer_pb2, queue_pb2, schedule_pb2, worker_pb2, workflow_pb2
from wakeline_broker.access import Permission, Scope
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Refusal


async def in_service(scope: Scope, request: Any) -> None:
    """The service works through the scope itself, since it must do so before it cuts a page."""


async def job(scope: Scope, request: Any) -> None:
    await scope.require_jobs([limits.job_id("id", request.id)])


async def jobs(scope: Scope, request: job_pb2.WatchJobsRequest) -> None:
    limits.batch("ids", request.ids, limits.WATCHED)
    await scope.require_jobs(limits.job_id("ids", job_id) for job_id in request.ids)


async def selection(scope: Scope, request: Any) -> None:
    chosen = request.selection
    if not chosen.HasField("filter"):
        limits.batch("ids", chosen.ids.ids)
        await scope.require_jobs(limits.job_id("ids", job_id) for job_id in chosen.ids.ids)
        return
    if chosen.filter.error or chosen.filter.error_group:
        scope.principal.require(Permission.VIEW_SENSITIVE)
    chosen.filter.queue = scope.one_queue(chosen.filter.queue)


async def search(scope: Scope, request: job_pb2.ListJobsRequest) -> None:
    """Whoever enqueued a workflow follows it by listing its steps."""
    if not request.filter.workflow_id:
        scope.principal.require(Permission.VIEW)


async def error_groups(scope: Scope, request: Any) -> None:
    scope.principal.require(Permission.VIEW_SENSITIVE)
    request.queue = scope.one_queue(request.queue)


async def queue(scope: Scope, request: Any) -> None:
    scope.principal.require_queue(request.queue)


async def declared_queues(scope: Scope, request: queue_pb2.DeclareQueuesRequest) -> None:
    for name in request.queues:
        scope.principal.require_queue(name, "queues")


async def schedule(scope: Scope, request: Any) -> None:
    await scope.require_schedules(request.schedule_id)


async def declared_schedules(scope: Scope, request: schedule_pb2.DeclareSchedulesRequest) -> None:
    limits.batch("schedules", request.schedules, limits.DECLARATIONS)
    for each in request.schedules:
        scope.principal.require_queue(each.job.queue or "default", "job.queue")
    await scope.require_schedules(*(each.id for each in request.schedules))


async def observer(scope: Scope, request: Any) -> None:
    await scope.require_observer(request.observer_id)


async def subscription(scope: Scope, request: observer_pb2.ObserveRequest) -> None:
    if request.HasField("subscription"):
        asked = request.subscription
        asked.filter.queue = scope.one_queue(asked.filter.queue)
        asked.consumer_id = owned(scope, asked.consumer_id)
        await scope.require_observer(asked.observer_id)


async def tail(scope: Scope, request: observer_pb2.TailRequest) -> None:
    if request.filter.queue:
        scope.principal.require_queue(request.filter.queue, "filter.queue")


async def claim(scope: Scope, request: worker_pb2.ClaimRequest) -> None:
    if request.HasField("hello"):
        request.hello.worker_id = owned(scope, request.hello.worker_id)
        await queues(scope, request.hello)


async def queues(scope: Scope, request: Any) -> None:
    if not request.queues:
        request.queues.extend(sorted(scope.principal.queues or ()))
        if isinstance(request, worker_pb2.Hello) and not request.weights:
            request.weights.extend([1] * len(request.queues))  # So that none of them starves.
    for name in request.queues:
        scope.principal.require_queue(name, "queues")


async def worker(scope: Scope, request: Any) -> None:
    request.worker_id = owned(scope, request.worker_id)


def owned(scope: Scope, worker_id: str) -> str:
    """The id is part of a lease's fence, so one token cannot speak for another's workers."""
    return worker_id and f"{scope.principal.name}/{worker_id}"


async def workflow(scope: Scope, request: Any) -> None:
    await scope.require_workflow(limits.job_id("id", request.id))


async def steps(scope: Scope, request: workflow_pb2.EnqueueWorkflowRequest) -> None:
    for refusal in (await jobs_denied(scope, request.steps)).values():
        raise refusal


async def jobs_denied(scope: Scope, jobs: Sequence[job_pb2.NewJob]) -> dict[int, Refusal]:
    """A job may read its parents' outputs, so they must be within reach as well."""
    if not scope.limited:
        return {}
    principal = scope.principal
    denied: dict[int, Refusal] = {}
    parents: dict[int, list[str]] = {}
    for index, each in enumerate(jobs):
        try:
            principal.require_queue(each.queue or "default")
            parents[index] = [limits.job_id("after", p) for p in (*each.after, *each.after_end)]
        except Refusal as refusal:
            denied[index] = refusal
    beyond = await scope.jobs_beyond(parent for ids in parents.values() for parent in ids)
    # The holder of a unique key stands in for a parent, and it may be in any queue.
    unique = {each.id for each in jobs if each.unique_key}
    for index, ids in parents.items():
        if found := beyond.intersection(ids):
            denied[index] = principal.beyond(f"the parent {min(found)}")
        elif unique.intersection(ids):
            why = "is limited to some queues; enqueue a parent that has a unique key first"
            denied[index] = principal.denied(why, "after")
    return denied
