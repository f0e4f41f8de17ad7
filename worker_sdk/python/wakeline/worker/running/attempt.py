"""The worker's side of a running job."""

import asyncio
from collections.abc import Mapping
from typing import Any

from wakeline.v1.worker_pb2 import Lease
from wakeline.worker.context import RunningJob, StopReason, Uplink

# A handler may itself be what stops each worker, and its job must not go round for ever.
_MOST_EXCUSED_ATTEMPTS = 50


class Attempt(RunningJob):
    task: asyncio.Task[Any] | None = None
    # Its handler is a `def` that returned an awaitable, and `task` awaits that.
    awaiting = False
    # Its task has begun, and so will report an outcome even if it is cancelled.
    called = False
    # The handler is to be stopped by force, where that is possible.
    interrupted = False
    handed_back = False
    logged_end = False

    def __init__(self, lease: Lease, uplink: Uplink, checkpoint: bytes = b"") -> None:
        RunningJob.__init__(self, lease, uplink, checkpoint)
        # These are read several times for each job, and a property would cost five times as much.
        self.lease = lease
        self.job_name = lease.name

    @property
    def reason(self) -> StopReason | None:
        """Unlike `stop_reason`, reading this does not count as telling the handler."""
        return self._reason

    @property
    def failure_is_excused(self) -> bool:
        """Whatever stops the worker may also have stopped something that the handler needed."""
        return self._reason is StopReason.SHUTDOWN and self.attempt <= _MOST_EXCUSED_ATTEMPTS

    @property
    def told(self) -> bool:
        return self._told

    @property
    def encoded_checkpoint(self) -> bytes:
        return self._checkpoint

    def before_call(self, arguments: Mapping[str, Any]) -> None:
        self._arguments = arguments
        self.called = True

    def awaits_in(self, task: asyncio.Task[Any]) -> None:
        """Call this on the loop."""
        self.task, self.awaiting = task, True
        if self.interrupted:
            self.cancel_task()

    def note_error(self, error: BaseException) -> None:
        """The test harness keeps it. A worker does not, since it holds the handler's frames."""

    def ask_to_stop(self, reason: StopReason) -> None:
        """The first reason stands, except that any other outranks a shutdown."""
        if self._reason in (None, StopReason.SHUTDOWN):
            self._reason = reason

    def cancel_task(self) -> None:
        """Call this on the loop. A task that has yet to start will find the reason by itself."""
        if self.task and self.called:
            self._told = True
            self.task.cancel()

    def __str__(self) -> str:
        return f"attempt {self.attempt} of job {self.id} ({self.name})"
