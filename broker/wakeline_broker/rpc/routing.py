"""The one door through which every call comes: it authenticates, parses and spells refusals."""

import re
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from wakeline_broker.access import LOCAL, Permission, Tokens
from wakeline_broker.core.refusal import Refusal, violation
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import NEEDS
from wakeline_broker.rpc.authentication import authenticate, claimed_name, while_granted
from wakeline_broker.rpc.requests import CARGOES, Context, Requests, parse
from wakeline_broker.rpc.resends import ACTIONS, Method, answered_once
from wakeline_broker.rpc.service import Service
from wakeline_broker.rpc.status import abort
from wakeline_broker.rpc.streams import Streams
from wakeline_broker.shell.broker import Broker

_WAITS = ("WaitJob", "WatchJobs")
_SHAPES: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def permissions_for(call: str) -> tuple[Permission, ...]:
    """Those of the operation of the same name. A broker does not start while a call has none."""
    return NEEDS["_".join(re.findall("[A-Z][a-z]+", call.removesuffix("Stream"))).lower()]


def route(
    call: MethodDescriptor,
    service: type[Service],
    broker: Broker,
    streams: Streams,
    tokens: Tokens | None,
) -> Any:
    """Serve the call with the service's method of that name.

    A method gets a request, or an iterator of them. It returns its response or, if it streams,
    writes to its context. If there is a `while_NAME_waits`, it sees each request that must wait,
    and gives a task that is cancelled when the wait ends.
    """
    method: Method = getattr(service, call.name)
    if is_action := call.name in ACTIONS:
        method = answered_once(call, method)
    meanwhile = getattr(service, f"while_{call.name}_waits", None)
    any_of, request_kind, kind = permissions_for(call.name), CARGOES.get(call.name), call.input_type
    lasts = call.client_streaming or call.server_streaming or call.name in _WAITS
    # gRPC reads a unary request before it calls the handler, and keeps the bytes to the end. On
    # the wire it is a stream of one, which the handler can read when it likes.
    reads = call.client_streaming or request_kind is not None

    async def serve(data: Any, context: Context, caller: Caller) -> Message:
        servicer = service(caller, context, streams)
        waiting = partial(meanwhile, servicer) if meanwhile else None
        with closing(
            Requests(kind, context, broker.runtime.intake, request_kind, waiting)
        ) as requests:
            if call.client_streaming:
                return await method(servicer, requests)
            request = await anext(requests, None) if reads else parse(kind, data)
            if request is None:
                raise violation("", f"the call ended without a {kind.name}")
            return await method(servicer, request)

    async def handle(data: Any, context: Context) -> Message | None:
        try:
            principal = authenticate(tokens, context) if tokens else LOCAL
            principal.require(*any_of)  # Its operation would too, but only after a wait in line.
            actor = claimed_name(context) if is_action and not tokens else ""
            serving = serve(data, context, Caller(broker, principal, actor))
            return await (
                while_granted(tokens, principal, serving) if tokens and lasts else serving
            )
        except Refusal as refusal:
            await abort(context, refusal)

    shape = _SHAPES[reads, call.server_streaming]
    return shape(handle, response_serializer=GetMessageClass(call.output_type).SerializeToString)
