"""What the SDK raises, and what a handler may raise to steer its job.

Every WakelineError reads as one line that names the cause and, where there is one, the remedy.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import cast

import grpc

MAX_SECONDS = 100 * 365 * 86400
# The content type of the empty content that stands in for what a token may not see.
WITHHELD_TYPE = "application/vnd.wakeline.withheld"


class WakelineError(Exception):
    """The base of every error that the SDK raises."""


class DefinitionError(WakelineError):
    """A job, an observer, a queue or a schedule is declared in a way that cannot work."""


class ArgumentMismatch(WakelineError, TypeError):
    """Arguments do not fit a handler, or would not reach it unchanged."""


class OutputMismatch(WakelineError, TypeError):
    """An output does not fit its handler's return annotation, or would not arrive unchanged."""


class TransactionError(WakelineError, TypeError):
    """What was given as a transaction is not one that the outbox can write in."""


class Undecodable(WakelineError):
    """Bytes are not what their content type says, or the content type is unknown."""


class BrokerUnavailable(WakelineError):
    """The broker stayed away or overloaded. The call may or may not have taken effect."""


class AccessDenied(WakelineError):
    """The token is missing or revoked, or does not allow this. Trying again will not help."""


class NotFound(WakelineError, LookupError):
    """There is no such job, schedule or observer."""


class JobNotFound(NotFound):
    """The job never existed, or it has been purged."""


class ResultTimeout(WakelineError, TimeoutError):
    """The wait ended before the job did. The job is unaffected."""


class Refused(WakelineError, ValueError):
    """A value or a request breaks a rule. Sending it again will not help."""

    def __init__(
        self,
        message: str,
        *,
        reason: str = "INVALID_VALUE",
        field: str = "",
        size: int | None = None,
        limit: int | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.field = field
        self.size = size
        self.limit = limit


class Snooze(Exception):
    """Raise this in a handler to run the job again later, without spending an attempt."""

    def __init__(self, delay: float | timedelta) -> None:
        self.seconds = to_seconds("delay", delay)
        super().__init__(self.seconds)


class Abort(Exception):
    """Raise this in a handler to dead-letter the job without a retry."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def to_seconds(field: str, duration: float | timedelta) -> float:
    """Returns a duration in seconds, or raises Refused if the protocol cannot carry it."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or math.isnan(seconds):
        raise Refused(f"{field} is {duration!r}; give seconds or a timedelta", field=field)
    if not 0 <= seconds <= MAX_SECONDS:
        raise Refused(f"{field} is {seconds} s; it must be from 0 s to 100 years", field=field)
    return float(seconds)


def check_not_withheld(content_type: str) -> None:
    if content_type == WITHHELD_TYPE:
        raise AccessDenied("the job succeeded, but its output needs a token with view_sensitive")


def is_transient(error: grpc.RpcError) -> bool:
    """Whether the same call may succeed later.

    A stopping server ends calls as CANCELLED. INTERNAL is a stream that a proxy reset, or an
    asyncio write to one that had just ended.
    """
    return error.code() in (
        grpc.StatusCode.UNAVAILABLE,
        grpc.StatusCode.DEADLINE_EXCEEDED,
        grpc.StatusCode.CANCELLED,
        grpc.StatusCode.INTERNAL,
    )


def is_overload(error: grpc.RpcError) -> bool:
    """Whether the broker turned the call away for now. It keeps the call's place in its line."""
    return error.code() is grpc.StatusCode.UNAVAILABLE and _error_info(error)[0] == "OVERLOADED"


def never_connected(error: grpc.RpcError) -> bool:
    """Whether the call is known not to have left this process. gRPC says so only in words."""
    starts = ("failed to connect to all addresses", "errors resolving", "DNS resolution failed")
    return (error.details() or "").startswith(starts)


def unconfirmed(error: grpc.RpcError, address: str) -> BrokerUnavailable:
    """For an action that broke off on its way, and whose answer no broker has given since."""
    return BrokerUnavailable(
        f"the broker at {address} did not confirm the action ({_details(error)}), so it "
        "may or may not have taken effect; `wakeline audit` lists what was done"
    )


def from_rpc_error(error: grpc.RpcError, url: str) -> WakelineError:
    """Translates the failure of a blocking or an asyncio call to the broker at `url`."""
    code = error.code()
    details = _details(error)
    reason, metadata = _error_info(error)
    if is_transient(error):
        if reason:
            return BrokerUnavailable(f"the broker at {url} is unavailable: {details}")
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return BrokerUnavailable(
                f"the broker at {url} did not answer in time; check it, its store and the network"
            )
        if "handshake failed" in details:
            cause = details.removesuffix(": OK").rpartition(":")[2].strip()
            return BrokerUnavailable(
                f"cannot reach the broker at {url} (the TLS handshake failed: {cause}); check that "
                "it serves TLS under that name, and that WAKELINE_TLS_CA names its authority"
            )
        return BrokerUnavailable(
            f"cannot reach the broker at {url} ({details.rpartition(': ')[2]}); "
            "start one with `wakeline broker`, or set WAKELINE_URL (and WAKELINE_TLS_* for TLS)"
        )
    if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
        return AccessDenied(details)
    if code is grpc.StatusCode.NOT_FOUND:
        return NotFound(details)
    if code in (
        grpc.StatusCode.INVALID_ARGUMENT,
        grpc.StatusCode.FAILED_PRECONDITION,
        grpc.StatusCode.RESOURCE_EXHAUSTED,
    ):
        return Refused(
            details,
            reason=reason or code.name,
            field=metadata.get("field", ""),
            size=int(metadata.get("size") or 0) or None,
            limit=int(metadata.get("limit") or 0) or None,
        )
    if code is grpc.StatusCode.UNIMPLEMENTED:
        if reason:
            return Refused(details, reason=reason)
        return WakelineError(f"the server at {url} is not a Wakeline broker, or is too old")
    return WakelineError(f"the broker at {url} answered {code.name}: {details}")


def _details(error: grpc.RpcError) -> str:
    return " ".join((error.details() or error.code().name).split())


def _error_info(error: grpc.RpcError) -> tuple[str, Mapping[str, str]]:
    from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

    for key, value in cast(Sequence[tuple[str, bytes]], error.trailing_metadata() or ()):
        if key == "grpc-status-details-bin":
            info = error_details_pb2.ErrorInfo()
            if any(detail.Unpack(info) for detail in status_pb2.Status.FromString(value).details):
                return info.reason, dict(info.metadata)
    return "", {}
