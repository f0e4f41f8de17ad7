"""Between the messages about jobs and the contract's records. What comes in is checked here."""

from collections.abc import Callable

from msgspec.structs import replace

from wakeline.v1 import job_pb2, types_pb2
from wakeline_broker.contract import (
    Failure,
    Job,
    JobFilter,
    NewJob,
    Origin,
    Parent,
    State,
)
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import invalid, too_large
from wakeline_broker.rpc import messages

_ERROR_GROUP = 200


def read_job(
    message: job_pb2.NewJob,
    now: float,
    workflow_id: str = "",
    time_at: Callable[[float], float] = float,
) -> NewJob:
    """`time_at` turns a date into the broker's time."""
    match message.WhichOneof("due"):
        case None:
            due_at = now
        case "delay_seconds":
            due_at = now + limits.duration("delay_seconds", message.delay_seconds)
        case _:
            due_at = time_at(limits.instant("due_at", message.due_at))
    parents = _read_parents(message) if message.after or message.after_end else ()
    origin = None
    if parents or workflow_id or message.step or message.headers:
        if message.step and not workflow_id:
            raise invalid("step", message.step, "empty outside a workflow")
        step = limits.label("step", message.step)
        headers = limits.headers(message.headers)
        origin = Origin(workflow_id=workflow_id, step=step, parents=len(parents), headers=headers)
    return NewJob(
        limits.job_id("id", message.id),
        limits.required_label("name", message.name),
        limits.label("queue", message.queue) or "default",
        due_at,
        limits.content("payload", message.payload),
        limits.label("content_type", message.content_type),
        limits.label("encoding", message.encoding),
        limits.integer("priority", message.priority, -limits.PRIORITY, limits.PRIORITY),
        limits.label("key", message.key),
        messages.read_retry(message.retry) if message.HasField("retry") else None,
        limits.duration("timeout_seconds", message.timeout_seconds) or None,
        limits.labels("tags", message.tags, limits.TAGS) if message.tags else (),
        origin,
        parents,
        limits.label("unique_key", message.unique_key),
        limits.integer("unique_while", message.unique_while, 0, 1) == 1,
    )


class BatchReader:
    """Most jobs of a batch differ only in id and payload, so the rest is checked only once."""

    def __init__(self, now: float, time_at: Callable[[float], float] = float) -> None:
        self._now = now
        self._time_at = time_at
        self._alike: dict[bytes, NewJob] = {}

    def read(self, message: job_pb2.NewJob) -> NewJob:
        job_id, payload = message.id, message.payload
        message.id, message.payload = "", b""
        rest = message.SerializeToString()
        if alike := self._alike.get(rest):
            job_id, payload = limits.job_id("id", job_id), limits.content("payload", payload)
            return replace(alike, id=job_id, payload=payload)
        message.id, message.payload = job_id, payload
        job = self._alike[rest] = read_job(message, self._now, time_at=self._time_at)
        return job


def _read_parents(message: job_pb2.NewJob) -> tuple[Parent, ...]:
    if (count := len(message.after) + len(message.after_end)) > limits.PARENTS:
        raise too_large("after", count, limits.PARENTS, "parents", "fan in over several levels")
    strict = {limits.job_id("after", job_id): True for job_id in message.after}
    for job_id in message.after_end:
        strict.setdefault(limits.job_id("after_end", job_id), False)
    return tuple(Parent(job_id, must_succeed) for job_id, must_succeed in strict.items())


def read_filter(message: job_pb2.JobFilter) -> JobFilter:
    since = limits.instant("filter.since", message.since)
    until = limits.instant("filter.until", message.until)
    if until and until <= since:
        raise invalid("filter.until", until, f"after filter.since, which is {since}")
    if len(message.error_group) > _ERROR_GROUP or "\0" in message.error_group:
        raise invalid("filter.error_group", message.error_group, "the error of a listed group")
    return JobFilter(
        messages.read_states(message.states),
        limits.label("filter.queue", message.queue),
        limits.label("filter.name", message.name),
        limits.label("filter.key", message.key),
        limits.label("filter.tag", message.tag),
        limits.label("filter.error", message.error),
        message.error_group,
        since,
        until,
        message.workflow_id and limits.job_id("filter.workflow_id", message.workflow_id),
    )


def origin(source: Origin | None) -> types_pb2.Origin | None:
    if source is None:
        return None
    return types_pb2.Origin(
        schedule_id=source.schedule_id,
        tick=source.tick,
        workflow_id=source.workflow_id,
        step=source.step,
        has_parents=source.parents > 0,
        headers=dict(source.headers),
    )


def job(job: Job, *, traceback: bool = True) -> job_pb2.Job:
    failure, progress = job.failure, job.progress
    if failure and not traceback:
        failure = Failure(failure.type, failure.message)
    return job_pb2.Job(
        id=job.id,
        name=job.name,
        queue=job.queue,
        key=job.key,
        priority=job.priority,
        tags=job.tags,
        state=messages.STATES[job.state],
        attempt=job.attempt,
        failures=job.failures,
        enqueued_at=job.enqueued_at,
        due_at=(job.due_at or 0) if job.state is State.SCHEDULED else 0,
        started_at=job.started_at or 0,
        ended_at=job.ended_at or 0,
        worker_id=job.worker_id,
        cancel_requested=job.cancel_requested,
        progress=(
            types_pb2.Progress(fraction=progress.fraction, message=progress.message)
            if progress
            else None
        ),
        failure=messages.failure(failure),
        origin=origin(job.origin),
    )
