"""Spells a refusal as a gRPC status."""

from typing import Any, NoReturn

import grpc
from google.protobuf.any_pb2 import Any as AnyMessage
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

from wakeline_broker.core.refusal import Cause, Refusal

_CODES = {
    Cause.INVALID_VALUE: grpc.StatusCode.INVALID_ARGUMENT,
    Cause.TOO_LARGE: grpc.StatusCode.INVALID_ARGUMENT,
    Cause.PROTOCOL_VIOLATION: grpc.StatusCode.INVALID_ARGUMENT,
    Cause.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    Cause.WRONG_STATE: grpc.StatusCode.FAILED_PRECONDITION,
    Cause.UNSUPPORTED: grpc.StatusCode.UNIMPLEMENTED,
    Cause.HISTORY_OFF: grpc.StatusCode.FAILED_PRECONDITION,
    Cause.CURSOR_LOST: grpc.StatusCode.ABORTED,
    Cause.STORE_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    Cause.STORE_FULL: grpc.StatusCode.RESOURCE_EXHAUSTED,
    # Not RESOURCE_EXHAUSTED, which clients take for final.
    Cause.OVERLOADED: grpc.StatusCode.UNAVAILABLE,
    Cause.SHUTTING_DOWN: grpc.StatusCode.UNAVAILABLE,
    Cause.TOKENS_CHANGED: grpc.StatusCode.UNAVAILABLE,
    Cause.UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    Cause.PERMISSION_DENIED: grpc.StatusCode.PERMISSION_DENIED,
}


async def abort(context: grpc.aio.ServicerContext[Any, Any], refusal: Refusal) -> NoReturn:
    code = _CODES[refusal.cause]
    facts = {"field": refusal.field, "size": refusal.size, "limit": refusal.limit}
    detail = AnyMessage()
    detail.Pack(
        error_details_pb2.ErrorInfo(
            domain="wakeline",
            reason=refusal.cause,
            metadata={key: str(value) for key, value in facts.items() if value},
        )
    )
    status = status_pb2.Status(code=code.value[0], message=str(refusal), details=[detail])
    trailers = (("grpc-status-details-bin", status.SerializeToString()),)
    await context.abort(code, str(refusal), trailers)
