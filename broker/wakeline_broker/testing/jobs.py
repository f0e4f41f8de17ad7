"""Claims an app's jobs one at a time, runs them and reports their outcomes."""

import math
from concurrent.futures import Future
from typing import Any, NamedTuple

from wakeline.declarations.definitions import Registry
from wakeline.v1 import worker_pb2 as pb
from wakeline.worker.context import RunningJob, running_job
from wakeline.worker.options import Options
from wakeline.worker.running.threads import uncancellable
from wakeline.worker.session.ledger import STOP_REASONS
from wakeline_broker.testing.attempts import RecordedAttempt
from wakeline_broker.testing.embedded import EmbeddedBroker, ServerCall
from wakeline_broker.testing.journals import Journals
from wakeline_broker.testing.records import AttemptRecord
from wakeline_broker.testing.runtime import AppRuntime

WORKER_ID = "harness"

_OPTIONS = Options(queues=(), concurrency=1, grace=0, burst=True)


class _Running(NamedTuple):
    attempt: RecordedAttempt
    begun_by: RunningJob | None  # The handler whose wait began it.
    reported: Future[None]


class JobRunner:
    def __init__(self, broker: EmbeddedBroker, runtime: AppRuntime) -> None:
        self.records: list[AttemptRecord[Any]] = []
        # When a job may be due, as the last claim learnt.
        self.next_due = math.inf
        self._running: dict[str, _Running] = {}  # By token.
        self.journals = Journals(broker, WORKER_ID)
        self._broker = broker
        self._registry = runtime.registry
        self._runtime = runtime
        self._stream: ServerCall | None = None
        self._names: tuple[str, ...] = ()

    async def run_one(self, name: str = "") -> AttemptRecord[Any] | None:
        """Runs the next job that is due, if there is one. `name` narrows the choice."""
        await self._runtime.enter()  # A lifespan that fails must leave no job leased.
        if not (attempt := self._claim(name)):
            return None
        token = attempt.lease.token
        self._running[token] = _Running(attempt, running_job.get(None), uncancellable())
        try:
            report = pb.ReportRequest(worker_id=WORKER_ID, outcomes=[await attempt.run()])
            self.records.append(attempt.summary)
            self._broker.exchange("Report", report)
        finally:
            self.journals.forget(token)
            self._running.pop(token).reported.set_result(None)
        return attempt.summary

    def begun_by(self, handler: RunningJob | None) -> Future[None] | None:
        """The end of a running attempt that this handler began, or for None the test itself."""
        running = list(self._running.values())
        return next((each.reported for each in running if each.begun_by is handler), None)

    def check_running(self) -> None:
        """Lets the running attempts learn of a cancel, a timeout or a signal."""
        self.journals.deliver()
        for token in list(self._running):
            self._beat(pb.Beat(token=token))

    def _claim(self, name: str) -> RecordedAttempt | None:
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
        saved = next((each.data for response in responses for each in response.checkpoints), b"")
        return RecordedAttempt(self._runtime, lease, saved, now, self._beat, self.journals.ask)

    def _ask_for_lease(self, names: tuple[str, ...]) -> list[pb.ClaimResponse]:
        request = pb.ClaimRequest(slots=1, immediate=True)
        if self._stream is None or names != self._names:
            if self._stream:
                self._broker.send(self._stream, None)
            self._stream, self._names = self._broker.open("Claim"), names
            served = Registry()
            served.jobs = {name: self._registry.jobs[name] for name in names}
            request.hello.CopyFrom(_OPTIONS.hello(WORKER_ID, served))
        return self._broker.send(self._stream, request)

    def _beat(self, beat: pb.Beat) -> None:
        request = pb.HeartbeatRequest(worker_id=WORKER_ID, beats=[beat])
        [status] = self._broker.exchange("Heartbeat", request)[-1].statuses
        if (reason := STOP_REASONS.get(status)) and (running := self._running.get(beat.token)):
            running.attempt.stop(reason)
