"""The worker's side of a running job: how to call its handler, and what its ending means."""

import asyncio
import logging
from typing import Any

from wakeline.declarations.definitions import JobDefinition
from wakeline.errors import Abort, ArgumentMismatch, Snooze, Undecodable
from wakeline.limits import MAX_PAYLOAD_BYTES
from wakeline.v1 import worker_pb2 as pb
from wakeline.v1.types_pb2 import Failure
from wakeline.worker import failures
from wakeline.worker.context import RunningJob, StopReason
from wakeline.worker.logs import fields_of

log = logging.getLogger("wakeline.worker")

_KINDS = {
    StopReason.CANCEL: pb.OUTCOME_KIND_CANCELLED,
    StopReason.TIMEOUT: pb.OUTCOME_KIND_TIMED_OUT,
    StopReason.SHUTDOWN: pb.OUTCOME_KIND_HANDED_BACK,
    # The ledger drops this one.
    StopReason.LOST_LEASE: pb.OUTCOME_KIND_HANDED_BACK,
}


class Skipped(Exception):
    """The attempt has ended before its handler was called."""

    def __init__(self, outcome: pb.Outcome) -> None:
        self.outcome = outcome


class Attempt(RunningJob):
    task: asyncio.Task[None] | None = None
    started = False
    # The handler is to be stopped by force, where that is possible.
    interrupted = False
    _handed_back = False

    @property
    def lease(self) -> pb.Lease:
        return self._lease

    @property
    def reason(self) -> StopReason | None:
        """Unlike `stop_reason`, reading this does not count as telling the handler."""
        return self._reason

    @property
    def saved(self) -> bytes:
        return self._checkpoint

    def resume(self, checkpoint: bytes) -> None:
        self._checkpoint = checkpoint

    def ask_to_stop(self, reason: StopReason) -> None:
        """The first reason stands, except that any other outranks a shutdown."""
        if self._reason in (None, StopReason.SHUTDOWN):
            self._reason = reason

    def cancel_task(self) -> None:
        """Call this on the loop. A task that has yet to start will find the reason by itself."""
        if self.task and self.started:
            self._told = True
            self.task.cancel()

    def begin(self, job: JobDefinition) -> dict[str, Any]:
        """Returns the handler's arguments."""
        self.started = True
        if self._reason:
            raise Skipped(self.stopped())
        lease = self._lease
        try:
            return job.signature.decode_arguments(lease.payload, lease.content_type, lease.encoding)
        except Undecodable as error:
            # Only here does it condemn the payload. From a handler it is a failure like any other.
            cause = failures.failure("Undecodable", str(error))
            raise Skipped(self.failed(cause, pb.OUTCOME_KIND_UNDECODABLE)) from None
        except ArgumentMismatch as error:
            # No code of the app has run, so a traceback would show only the worker's.
            raise Skipped(self.failed(failures.failure("ArgumentMismatch", str(error)))) from None

    def returned(self, job: JobDefinition, value: object) -> pb.Outcome:
        """Raises if the value cannot be encoded."""
        if self._told:
            return self.stopped()
        token = self._lease.token
        if value is None:
            return pb.Outcome(token=token, kind=pb.OUTCOME_KIND_SUCCEEDED)
        output = job.signature.encode_output(value)
        if (size := len(output)) > MAX_PAYLOAD_BYTES:
            log.error(
                "%s returned %d bytes, over the limit of %d; store it elsewhere and return its key",
                *(self, size, MAX_PAYLOAD_BYTES),
            )
            return pb.Outcome(token=token, kind=pb.OUTCOME_KIND_OUTPUT_TOO_LARGE, output_size=size)
        outcome = pb.Outcome(token=token, kind=pb.OUTCOME_KIND_SUCCEEDED, output=output)
        if codec := job.signature.codec:
            outcome.content_type, outcome.encoding = codec.content_type, codec.encoding
        return outcome

    def raised(self, error: BaseException) -> pb.Outcome:
        if isinstance(error, Skipped):
            return error.outcome
        if isinstance(error, Snooze):
            token = self._lease.token
            return pb.Outcome(
                token=token, kind=pb.OUTCOME_KIND_SNOOZED, snooze_seconds=error.seconds
            )
        cause = failures.describe(error)
        if isinstance(error, Abort):
            return self.failed(cause, pb.OUTCOME_KIND_ABORTED)
        if self._told:
            return self.stopped(cause.traceback)
        return self.failed(cause)

    def failed(
        self, cause: Failure, kind: pb.OutcomeKind.ValueType = pb.OUTCOME_KIND_FAILED
    ) -> pb.Outcome:
        details = f"\n{cause.traceback.rstrip()}" if cause.traceback else ""
        log.warning(
            "%s failed: %s: %s%s", self, cause.type, cause.message, details, extra=fields_of(self)
        )
        return pb.Outcome(token=self._lease.token, kind=kind, failure=cause)

    def stopped(self, traceback: str = "") -> pb.Outcome:
        assert self._reason
        outcome = pb.Outcome(token=self._lease.token, kind=_KINDS[self._reason])
        if self._reason is StopReason.TIMEOUT:
            outcome.failure.CopyFrom(failures.timed_out(self._lease.timeout_seconds, traceback))
        elif self._reason is StopReason.SHUTDOWN and not self._handed_back:
            self._handed_back = True
            log.info(
                "handing back %s; it will run again, with no retry spent",
                self,
                extra=fields_of(self),
            )
        return outcome

    def __str__(self) -> str:
        return f"attempt {self.attempt} of job {self.id} ({self.name})"
