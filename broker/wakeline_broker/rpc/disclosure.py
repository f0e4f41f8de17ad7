"""Takes out of a response what its caller may not see."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from wakeline.errors import WITHHELD_TYPE
from wakeline.v1 import admin_pb2, job_pb2, observer_pb2, types_pb2, workflow_pb2
from wakeline_broker.access import WITHHELD, Permission, Scope
from wakeline_broker.access.redaction import parent_named_by, without_parent
from wakeline_broker.access.scope import TAKEN
from wakeline_broker.contract import State
from wakeline_broker.rpc import messages

_STAND_INS: dict[str, Any] = {
    "wakeline.v1.Failure": messages.failure(WITHHELD),
    "wakeline.v1.Content": types_pb2.Content(content_type=WITHHELD_TYPE),
}


async def disclose(scope: Scope, request: Any, response: Message) -> None:
    if isinstance(response, job_pb2.ListParentsResponse) and await _runs(scope, request.id):
        return
    if scope.limited:
        await _confine(scope, request, response)
    if not scope.principal.may(Permission.VIEW_SENSITIVE):
        _withhold(response)
    elif scope.limited:
        await _hide_failed_parents(scope, response)


async def _runs(scope: Scope, job_id: str) -> bool:
    """A worker may read the outputs of the parents of a job that it holds, in any queue."""
    principal, job = scope.principal, await scope.broker.jobs.get(job_id)
    held = job.state is State.LEASED and job.worker_id.startswith(f"{principal.name}/")
    if held and principal.may(Permission.WORK):
        return True
    principal.require(Permission.VIEW)
    return False


async def _confine(scope: Scope, request: Any, response: Message) -> None:
    reaches = scope.principal.reaches
    match response:
        case job_pb2.EnqueueResponse():
            await _hide_holders(scope, request, response)
        case job_pb2.EnqueueStreamResponse(batch=batch) if batch.duplicates:
            await _hide_holders(scope, request.batch, batch)
        case job_pb2.WaitJobResponse(job=job) if job.queue and not reaches(job.queue):
            raise scope.principal.beyond(f"job {job.id}")  # It arrived during the wait.
        case job_pb2.ListParentsResponse(parents=parents):
            beyond = await scope.jobs_beyond(parent.job_id for parent in parents)
            for parent in parents:
                if parent.job_id in beyond:
                    parent.job_id = parent.name = parent.step = ""
                    _withhold(parent)
        case observer_pb2.TailResponse(transitions=found):
            _keep(found, [reaches(each.queue) for each in found])
        case admin_pb2.ListDeadDeliveriesResponse(dead_deliveries=dead):
            _keep(dead, [reaches(each.transition.queue) for each in dead])
        case workflow_pb2.ListWorkflowsResponse(workflows=workflows):
            _keep(workflows, [await scope.reaches_workflow(each.id) for each in workflows])
        case observer_pb2.ObserveResponse(transitions=found):
            # A replay from when the observer's filter was wider. Answers count, so it must stay.
            for each in found:
                if not reaches(each.queue):
                    each.CopyFrom(types_pb2.Transition(position=each.position, state=each.state))


async def _hide_holders(
    scope: Scope, request: job_pb2.EnqueueRequest, response: job_pb2.EnqueueResponse
) -> None:
    """A holder that is gone by now is hidden too, since nothing says where it was."""
    held = [each for each in response.duplicates if each.job_id != request.jobs[each.index].id]
    within = await scope.jobs_within(each.job_id for each in held)
    for each in held:
        if each.job_id not in within:
            each.job_id = TAKEN


async def _hide_failed_parents(scope: Scope, response: Message) -> None:
    failures = (each for each in _sensitive_parts(response) if isinstance(each, types_pb2.Failure))
    named = [(each, parent_named_by(each.type, each.message)) for each in failures]
    beyond = await scope.jobs_beyond(parent_id for _, parent_id in named if parent_id)
    for failure, parent_id in named:
        if parent_id in beyond:
            failure.message = without_parent(failure.message)


def _keep(items: Any, wanted: list[bool]) -> None:
    for index in reversed(range(len(wanted))):
        if not wanted[index]:
            del items[index]


def _withhold(message: Message) -> None:
    for part in _sensitive_parts(message):
        part.CopyFrom(_STAND_INS[part.DESCRIPTOR.full_name])


def _sensitive_parts(message: Message) -> Iterator[Message]:
    """Goes by type, so that a new field that holds a failure or content is covered too."""
    if message.DESCRIPTOR.full_name in _STAND_INS:
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and _is_sensitive(field.message_type):
            parts = value.values() if field.message_type.GetOptions().map_entry else value
            for part in [parts] if isinstance(parts, Message) else parts:
                yield from _sensitive_parts(part)


@cache
def _is_sensitive(kind: Descriptor) -> bool:
    inner = (field.message_type for field in kind.fields if field.message_type)
    return kind.full_name in _STAND_INS or any(map(_is_sensitive, inner))
