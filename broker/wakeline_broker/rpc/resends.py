"""Recognises an operator's call that is sent again, by the request id in its metadata."""

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from wakeline_broker.core import limits
from wakeline_broker.core.refusal import unsupported
from wakeline_broker.rpc.routing import Context, Method, actor_of
from wakeline_broker.shell.writing.resends import Resends

# Done twice in a row, these come to the same. Only another's action in between could be undone.
_SETTINGS = {
    "CancelJob",
    "PauseQueue",
    "ResumeQueue",
    "LimitQueue",
    "TriggerSchedule",
    "PauseSchedule",
    "ResumeSchedule",
    "ResetObserver",
}
ACTIONS = _SETTINGS | {
    "CancelJobs",
    "RequeueJobs",
    "DeleteJobs",
    "CancelWorkflow",
    "RetryWorkflow",
    "DeleteWorkflow",
    "RemoveSchedule",
    "ReplayDeadDeliveries",
    "RemoveObserver",
}


def answer_actions_once(service: ServiceDescriptor, servicer: object, resends: Resends) -> None:
    """Wrap each of the servicer's methods that is an action."""
    for call in service.methods:
        if call.name in ACTIONS:
            setattr(servicer, call.name, _once(call, getattr(servicer, call.name), resends))


def _once(call: MethodDescriptor, method: Method, resends: Resends) -> Method:
    response_class = GetMessageClass(call.output_type)

    async def serve(request: Message, context: Context) -> Message | None:
        async def act() -> bytes:
            response = await method(request, context)
            assert response is not None
            return response.SerializeToString()

        said = dict(context.invocation_metadata() or ())
        request_id = limits.label("wakeline-request-id", str(said.get("wakeline-request-id", "")))
        if not request_id:
            return await method(request, context)
        if "wakeline-resent" in said and not (resends.recognised or call.name in _SETTINGS):
            raise unsupported("sending an action again")
        parts = (
            actor_of(context),
            call.name,
            request_id,
            request.SerializeToString(deterministic=True),
        )
        return response_class.FromString(await resends.once(parts, act))

    return serve
