"""Logs a failed attempt: a warning if the job goes on, and one error if this is its end."""

import logging

from wakeline.v1 import worker_pb2 as pb
from wakeline.v1.types_pb2 import Failure
from wakeline.worker import failures
from wakeline.worker.context import StopReason
from wakeline.worker.error_events import despite_log_handlers, log_error_event
from wakeline.worker.logs import fields_of
from wakeline.worker.running.attempt import Attempt

log = logging.getLogger("wakeline.worker")


def log_failure(
    attempt: Attempt, kind: pb.OutcomeKind.ValueType, cause: Failure, error: BaseException | None
) -> None:
    extra = fields_of(attempt)
    if not (fate := _fate(attempt, kind)):
        if kind != pb.OUTCOME_KIND_TIMED_OUT:  # That was logged when it was told to stop.
            with despite_log_handlers():
                log.warning("%s failed: %s", attempt, failures.for_log(cause), extra=extra)
    elif not attempt.logged_end:
        attempt.logged_end = True
        text = failures.for_log(cause, traceback=error is None)
        template = "%s failed, and is %s: %s"
        log_error_event(template, str(attempt), fate, text, error=error, extra=extra)


def _fate(attempt: Attempt, kind: pb.OutcomeKind.ValueType) -> str:
    """What the broker will make of the outcome, if that is a dead letter or a quarantine."""
    if attempt.reason in (StopReason.CANCEL, StopReason.LOST_LEASE):
        return ""
    if kind == pb.OUTCOME_KIND_UNDECODABLE:
        return "quarantined"
    if kind == pb.OUTCOME_KIND_FAILED and attempt.failure_is_excused:
        return ""  # It is handed back.
    retried = kind in (pb.OUTCOME_KIND_FAILED, pb.OUTCOME_KIND_TIMED_OUT)
    return "" if retried and not attempt.is_last_attempt else "dead-lettered"
