"""Runs one attempt as a worker would, and keeps a record of it."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any, cast

from wakeline import Progress, StopReason
from wakeline.codec import decode_json
from wakeline.declarations.definitions import JobDefinition
from wakeline.v1 import types_pb2
from wakeline.v1 import worker_pb2 as pb
from wakeline.worker.context import running_job
from wakeline.worker.running.attempt import Attempt, Skipped
from wakeline.worker.running.pending_updates import lease_ended
from wakeline.worker.running.traced import span_starter
from wakeline_broker.testing.hosts import Hosts
from wakeline_broker.testing.records import AttemptRecord

_NOT_WAITED_FOR = {
    "loop": {StopReason.LOST_LEASE},
    "thread": {StopReason.LOST_LEASE, StopReason.TIMEOUT},
    "process": {StopReason.LOST_LEASE, StopReason.TIMEOUT, StopReason.CANCEL},
}
_LAST_WORDS = (pb.OUTCOME_KIND_ABORTED, pb.OUTCOME_KIND_SNOOZED)


class Run:
    """Made on the handler's loop. `beat` is told of its progress and its checkpoints."""

    def __init__(
        self, job: JobDefinition, lease: pb.Lease, now: float, beat: Callable[[pb.Beat], object]
    ) -> None:
        self.attempt = Attempt(lease, self)
        self.record: AttemptRecord[Any] = AttemptRecord(
            job_id=lease.job_id,
            name=lease.name,
            attempt=lease.attempt,
            time=datetime.fromtimestamp(now, UTC),
            _signature=job.signature,
        )
        self._job = job
        self._beat = beat
        self._loop = asyncio.get_running_loop()
        self._is_async = inspect.iscoroutinefunction(job.function)
        # The attempt has ended, or a worker would have ended it without waiting for the handler.
        self._over = False

    async def perform(self, hosts: Hosts, stop_reason: StopReason | None = None) -> pb.Outcome:
        """If its caller is cancelled, the attempt is asked to stop as in a shutdown."""
        context = await hosts.context()
        task = asyncio.create_task(self._call(hosts, stop_reason), context=context)
        self.attempt.task = cast(asyncio.Task[None], task)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            self.stop(StopReason.SHUTDOWN)
        outcome, record = await task, self.record
        record.outcome = pb.OutcomeKind.Name(outcome.kind).removeprefix("OUTCOME_KIND_").lower()
        record._output = types_pb2.Content(
            data=outcome.output, content_type=outcome.content_type, encoding=outcome.encoding
        )
        return outcome

    def stop(self, reason: StopReason) -> None:
        """From any thread."""
        if reason in _NOT_WAITED_FOR[self._job.executor]:
            self._over = True  # Before the handler can read the reason, and save a checkpoint.
        self.attempt.ask_to_stop(reason)
        if self._is_async and not self.attempt.interrupted:
            self.attempt.interrupted = True
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self.attempt.cancel_task)

    def send_progress(self, token: str, fraction: float, message: str) -> None:
        self.record.progress.append(Progress(fraction, message))
        progress = types_pb2.Progress(fraction=fraction, message=message)
        self._beat(pb.Beat(token=token, progress=progress))

    def send_checkpoint(self, token: str, data: bytes) -> Future[None]:
        if self._over:
            raise lease_ended()
        self.record.checkpoints.append(decode_json(data))
        self._beat(pb.Beat(token=token, checkpoint=data))
        saved: Future[None] = Future()
        saved.set_result(None)
        return saved

    async def _call(self, hosts: Hosts, stop_reason: StopReason | None) -> pb.Outcome:
        attempt, job, lease = self.attempt, self._job, self.attempt.lease
        running_job.set(attempt)
        span = start(lease) if (start := span_starter()) else None
        # A handler takes real time, which the test's clock does not show.
        timer = threading.Timer(lease.timeout_seconds, self.stop, [StopReason.TIMEOUT])
        timer.daemon = True
        try:
            arguments = attempt.begin(job)
            if lease.timeout_seconds:
                timer.start()
            if stop_reason is StopReason.SHUTDOWN:
                attempt.ask_to_stop(stop_reason)  # Only advice, until the grace ends.
            elif stop_reason:
                self.stop(stop_reason)
            outcome = attempt.returned(job, await hosts.call(job.function, **arguments))
        except BaseException as error:
            outcome = attempt.raised(error)
            self.record.error = error.__context__ if isinstance(error, Skipped) else error
        timer.cancel()
        # A mock that advances the clock stands for a wait, in which a task would be cancelled.
        late = attempt.reason is StopReason.TIMEOUT and outcome.kind not in _LAST_WORDS
        if attempt.reason and (self._over or late) and outcome.kind != pb.OUTCOME_KIND_TIMED_OUT:
            outcome = attempt.stopped()
        self._over = True
        if span:
            span.end(outcome)
        return outcome


def ends_the_test(error: BaseException | None) -> bool:
    """Ctrl-C, and pytest's fail, skip and timeout, are not a job's failure."""
    return error is not None and not isinstance(
        error, Exception | asyncio.CancelledError | SystemExit
    )


def pass_on_cancel() -> None:
    """The app's code has had the cancel, and has been waited for."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
