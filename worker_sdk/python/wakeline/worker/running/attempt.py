"""The worker's side of a running job."""

import asyncio

from wakeline.v1.worker_pb2 import Lease
from wakeline.worker.context import RunningJob, StopReason


class Attempt(RunningJob):
    task: asyncio.Task[None] | None = None
    # Its arguments were decoded, and its handler was called.
    called = False
    # The handler is to be stopped by force, where that is possible.
    interrupted = False
    handed_back = False

    @property
    def lease(self) -> Lease:
        return self._lease

    @property
    def reason(self) -> StopReason | None:
        """Unlike `stop_reason`, reading this does not count as telling the handler."""
        return self._reason

    @property
    def told(self) -> bool:
        return self._told

    @property
    def encoded_checkpoint(self) -> bytes:
        return self._checkpoint

    def before_call(self) -> None:
        self.called = True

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
