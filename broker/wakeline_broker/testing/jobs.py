"""Claims an app's jobs one at a time, runs them and reports their outcomes."""

import math
from concurrent.futures import Future
from typing import Any

from wakeline import StopReason
from wakeline.declarations.definitions import Registry
from wakeline.v1 import worker_pb2 as pb
from wakeline.worker.context import RunningJob, running_job
from wakeline.worker.options import Options
from wakeline_broker.testing.attempts import Run
from wakeline_broker.testing.embedded import Call, EmbeddedBroker
from wakeline_broker.testing.hosts import Hosts
from wakeline_broker.testing.records import AttemptRecord

WORKER_ID = "harness"

_OPTIONS = Options(queues=(), concurrency=1, grace=0, burst=True)
_REASONS = {pb.LEASE_STATUS_CANCEL: StopReason.CANCEL, pb.LEASE_STATUS_TIMEOUT: StopReason.TIMEOUT}


class Jobs:
    def __init__(self, broker: EmbeddedBroker, registry: Registry, hosts: Hosts) -> None:
        self.records: list[AttemptRecord[Any]] = []
        # When a job may be due, as the last claim learnt.
        self.next_due = math.inf
        # Each with the handler whose wait began it, and a future for when its outcome is recorded.
        self._running: dict[Run, tuple[RunningJob | None, Future[None]]] = {}
        self._broker = broker
        self._registry = registry
        self._hosts = hosts
        self._stream: Call | None = None
        self._names: tuple[str, ...] = ()

    async def run_one(self, name: str = "") -> AttemptRecord[Any] | None:
        """Runs the next job that is due, if there is one. `name` narrows the choice."""
        await self._hosts.context()  # A lifespan that fails must leave no job leased.
        if not (run := self._claim(name)):
            return None
        reported: Future[None] = Future()
        reported.set_running_or_notify_cancel()
        self._running[run] = running_job.get(None), reported
        try:
            outcome = await run.perform(self._hosts)
            self.records.append(run.record)
            self._broker.exchange(
                "Report", pb.ReportRequest(worker_id=WORKER_ID, outcomes=[outcome])
            )
        finally:
            del self._running[run]
            reported.set_result(None)
        return run.record

    def begun_by(self, handler: RunningJob | None) -> Future[None] | None:
        """The end of a running attempt that this handler began, or for None the test itself."""
        return next((end for by, end in list(self._running.values()) if by is handler), None)

    def check_running(self) -> None:
        """Lets the running attempts learn of a cancel or a timeout."""
        for run in list(self._running):
            self._beat(run, pb.Beat(token=run.attempt.lease.token))

    def _claim(self, name: str) -> Run | None:
        self.next_due = math.inf
        names = tuple(known for known in self._registry.jobs if name in ("", known))
        if not names:
            return None
        responses = self._ask_for_lease(names)
        now, last = self._broker.now, next(each for each in responses if each.answered)
        if last.HasField("next_due_seconds"):
            self.next_due = now + last.next_due_seconds
        if not last.leases:
            return None
        [lease] = last.leases
        run: Run = Run(self._registry.jobs[lease.name], lease, now, lambda b: self._beat(run, b))
        for checkpoint in (each for response in responses for each in response.checkpoints):
            run.attempt.resume(checkpoint.data)
        return run

    def _ask_for_lease(self, names: tuple[str, ...]) -> list[pb.ClaimResponse]:
        request = pb.ClaimRequest(slots=1, immediate=True)
        if self._stream is None or names != self._names:
            if self._stream:
                self._broker.send(self._stream, None)
            self._stream, self._names = self._broker.open("Claim"), names
            hello = _OPTIONS.hello(WORKER_ID, self._registry)
            declared = [job for job in hello.jobs if job.name in names]
            del hello.jobs[:]
            hello.jobs.extend(declared)
            request.hello.CopyFrom(hello)
        return self._broker.send(self._stream, request)

    def _beat(self, run: Run, beat: pb.Beat) -> None:
        request = pb.HeartbeatRequest(worker_id=WORKER_ID, beats=[beat])
        [status] = self._broker.exchange("Heartbeat", request)[-1].statuses
        if reason := _REASONS.get(status):
            run.stop(reason)
