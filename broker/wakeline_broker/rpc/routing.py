"""The one door through which every call comes: it parses, guards and spells refusals."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Any, cast

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from wakeline_broker.access import LOCAL, Scope
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Refusal, violation
from wakeline_broker.rpc.guard import Guard, Guarded
from wakeline_broker.rpc.requests import CARGOES, Requests, parse
from wakeline_broker.rpc.rules import RULES
from wakeline_broker.rpc.status import abort
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.writing.intake import Intake

Context = grpc.aio.ServicerContext[Any, Any]
Method = Callable[[Any, Context], Awaitable[Message | None]]

_WAITS = ("WaitJob", "WatchJobs")
_SHAPES: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def route(
    service: ServiceDescriptor, servicer: object, intake: Intake, guard: Guard | None
) -> dict[str, "grpc.RpcMethodHandler[Any, Any]"]:
    """Serve each call with the servicer's method of that name.

    A method gets a request, or an iterator of them. It returns its response or, if it streams,
    writes to its context. If there is a `while_NAME_waits`, it sees each request that must wait,
    and gives a task that is cancelled when the wait ends.
    """
    return {call.name: _handler(call, servicer, intake, guard) for call in service.methods}


def scope_of(broker: Broker, context: Context) -> Scope:
    return context.scope if isinstance(context, Guarded) else Scope(broker, LOCAL)


def actor_of(context: Context) -> str:
    """For the audit log: the token's name or, without tokens, who the caller says that it is."""
    if isinstance(context, Guarded):
        return context.scope.principal.name
    said = dict(context.invocation_metadata() or ()).get("wakeline-actor-bin", b"")
    name = said.decode(errors="replace") if isinstance(said, bytes) else said
    return limits.label("wakeline-actor-bin", name) or "anonymous"


def _handler(call: MethodDescriptor, servicer: Any, intake: Intake, guard: Guard | None) -> Any:
    method: Method = getattr(servicer, call.name)
    meanwhile = getattr(servicer, f"while_{call.name}_waits", None)
    rule, cargo, kind = RULES[call.name], CARGOES.get(call.name), call.input_type
    lasts = call.client_streaming or call.server_streaming or call.name in _WAITS
    # gRPC reads a unary request before it calls the handler, and keeps the bytes to the end. On
    # the wire it is a stream of one, which the handler can read when it likes.
    reads = call.client_streaming or cargo is not None

    async def serve(data: Any, context: Context, guarded: Guarded | None) -> Message | None:
        async def before_waiting(data: bytes) -> Any:
            if not meanwhile:
                return None
            request = parse(kind, data)
            return meanwhile(await guarded.admit(request) if guarded else request)

        with closing(Requests(kind, context, intake, cargo, before_waiting)) as requests:
            request: Any
            if call.client_streaming:
                request = guarded.admit_each(requests) if guarded else requests
            else:
                request = await anext(requests, None) if reads else parse(kind, data)
                if request is None:
                    raise violation("", f"the call ended without a {kind.name}")
                request = await guarded.admit(request) if guarded else request
            response = await method(request, cast(Context, guarded or context))
        return await guarded.disclose(response) if guarded and response is not None else response

    async def handle(data: Any, context: Context) -> Message | None:
        try:
            guarded = guard.enter(rule, context) if guard else None
            serving = serve(data, context, guarded)
            if guard and guarded and lasts:
                return await guard.while_granted(guarded.scope.principal, serving)
            return await serving
        except Refusal as refusal:
            await abort(context, refusal)

    shape = _SHAPES[reads, call.server_streaming]
    return shape(handle, response_serializer=GetMessageClass(call.output_type).SerializeToString)
