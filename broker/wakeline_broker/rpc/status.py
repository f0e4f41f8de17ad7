"""Spells a refusal as a gRPC status."""

from typing import NoReturn

from google.rpc import code_pb2, error_details_pb2, status_pb2  # type: ignore[import-untyped]
from grpc_status import rpc_status

from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.rpc.requests import Context

_CODES = {
    Cause.INVALID_VALUE: code_pb2.INVALID_ARGUMENT,
    Cause.TOO_LARGE: code_pb2.INVALID_ARGUMENT,
    Cause.PROTOCOL_VIOLATION: code_pb2.INVALID_ARGUMENT,
    Cause.NOT_FOUND: code_pb2.NOT_FOUND,
    Cause.WRONG_STATE: code_pb2.FAILED_PRECONDITION,
    Cause.UNSUPPORTED: code_pb2.UNIMPLEMENTED,
    Cause.HISTORY_OFF: code_pb2.FAILED_PRECONDITION,
    Cause.CURSOR_LOST: code_pb2.ABORTED,
    Cause.STORE_UNAVAILABLE: code_pb2.UNAVAILABLE,
    Cause.STORE_FULL: code_pb2.RESOURCE_EXHAUSTED,
    # Not RESOURCE_EXHAUSTED, which clients take for final.
    Cause.OVERLOADED: code_pb2.UNAVAILABLE,
    Cause.SHUTTING_DOWN: code_pb2.UNAVAILABLE,
    Cause.TOKENS_CHANGED: code_pb2.UNAVAILABLE,
    Cause.UNAUTHENTICATED: code_pb2.UNAUTHENTICATED,
    Cause.PERMISSION_DENIED: code_pb2.PERMISSION_DENIED,
}


async def abort(context: Context, refusal: Refusal) -> NoReturn:
    facts = {"field": refusal.field, "size": refusal.size, "limit": refusal.limit}
    metadata = {key: str(value) for key, value in facts.items() if value}
    info = error_details_pb2.ErrorInfo(domain="wakeline", reason=refusal.cause, metadata=metadata)
    message = status_pb2.Status(code=_CODES[refusal.cause], message=str(refusal))
    message.details.add().Pack(info)
    status = rpc_status.to_status(message)
    await context.abort(status.code, status.details, status.trailing_metadata)
