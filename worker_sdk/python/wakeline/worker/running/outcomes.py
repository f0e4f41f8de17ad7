"""Where an attempt ends: turns what its handler did into the outcome that the broker is told."""

import logging

from wakeline.codec import Signature
from wakeline.errors import Abort, ArgumentMismatch, Snooze, Undecodable
from wakeline.limits import MAX_PAYLOAD_BYTES
from wakeline.v1 import worker_pb2 as pb
from wakeline.v1.types_pb2 import Failure
from wakeline.worker import failures
from wakeline.worker.context import StopReason
from wakeline.worker.logs import fields_of
from wakeline.worker.running.attempt import Attempt

log = logging.getLogger("wakeline.worker")

_STOPPED = {
    StopReason.CANCEL: pb.OUTCOME_KIND_CANCELLED,
    StopReason.TIMEOUT: pb.OUTCOME_KIND_TIMED_OUT,
    StopReason.SHUTDOWN: pb.OUTCOME_KIND_HANDED_BACK,
    # The ledger drops this one.
    StopReason.LOST_LEASE: pb.OUTCOME_KIND_HANDED_BACK,
}


def returned(attempt: Attempt, signature: Signature, value: object) -> pb.Outcome:
    """Raises if the value cannot be encoded."""
    if attempt.told:
        return stopped(attempt)
    token = attempt.lease.token
    if value is None:
        return pb.Outcome(token=token, kind=pb.OUTCOME_KIND_SUCCEEDED)
    output = signature.encode_output(value)
    if (size := len(output)) > MAX_PAYLOAD_BYTES:
        log.error(
            "%s returned %d bytes, over the limit of %d; store it elsewhere and return its key",
            *(attempt, size, MAX_PAYLOAD_BYTES),
        )
        return pb.Outcome(token=token, kind=pb.OUTCOME_KIND_OUTPUT_TOO_LARGE, output_size=size)
    outcome = pb.Outcome(token=token, kind=pb.OUTCOME_KIND_SUCCEEDED, output=output)
    if codec := signature.codec:
        outcome.content_type, outcome.encoding = codec.content_type, codec.encoding
    return outcome


def raised(attempt: Attempt, error: BaseException) -> pb.Outcome:
    # These two speak of the payload, and a traceback would show only the worker's code. From a
    # handler they are failures like any other.
    if isinstance(error, Undecodable) and not attempt.called:
        cause = failures.failure("Undecodable", str(error))
        return failed(attempt, cause, pb.OUTCOME_KIND_UNDECODABLE)
    if isinstance(error, ArgumentMismatch) and not attempt.called:
        return failed(attempt, failures.failure("ArgumentMismatch", str(error)))
    if isinstance(error, Snooze):
        token = attempt.lease.token
        return pb.Outcome(token=token, kind=pb.OUTCOME_KIND_SNOOZED, snooze_seconds=error.seconds)
    cause = failures.describe(error)
    if isinstance(error, Abort):
        return failed(attempt, cause, pb.OUTCOME_KIND_ABORTED)
    if attempt.told:
        return stopped(attempt, cause.traceback)
    return failed(attempt, cause)


def failed(
    attempt: Attempt, cause: Failure, kind: pb.OutcomeKind.ValueType = pb.OUTCOME_KIND_FAILED
) -> pb.Outcome:
    log.warning("%s failed: %s", attempt, failures.for_log(cause), extra=fields_of(attempt))
    return pb.Outcome(token=attempt.lease.token, kind=kind, failure=cause)


def stopped(attempt: Attempt, traceback: str = "") -> pb.Outcome:
    assert attempt.reason
    outcome = pb.Outcome(token=attempt.lease.token, kind=_STOPPED[attempt.reason])
    if attempt.reason is StopReason.TIMEOUT:
        outcome.failure.CopyFrom(failures.timed_out(attempt.lease.timeout_seconds, traceback))
    elif attempt.reason is StopReason.SHUTDOWN and not attempt.handed_back:
        attempt.handed_back = True
        message = "handing back %s; it will run again, with no retry spent"
        log.info(message, attempt, extra=fields_of(attempt))
    return outcome
