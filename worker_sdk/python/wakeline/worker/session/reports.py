"""The Report stream: sends outcomes, and takes the leases that come with their verdicts."""

import logging
from collections.abc import Callable, Iterator

from wakeline.v1 import worker_pb2 as pb
from wakeline.v1.worker_pb2_grpc import WorkerServiceStub
from wakeline.worker.running.dispatch import Dispatcher
from wakeline.worker.session.connection import WorkerConnection
from wakeline.worker.session.shared_ledger import SharedLedger
from wakeline.worker.session.stream import Stream

log = logging.getLogger("wakeline.worker")

_GATHER_SECONDS = 0.02


class Reports(Stream[pb.ReportRequest, pb.ReportResponse]):
    """Sends whatever has finished, without waiting for earlier verdicts.

    Only in a run of failures does it wait, for a moment, while handlers have yet to start. Each
    failure writes to the log, which lets this thread run, so they would go nearly one by one.
    """

    method = staticmethod(lambda channel: WorkerServiceStub(channel).Report)

    def __init__(
        self,
        connection: WorkerConnection,
        shared: SharedLedger,
        dispatcher: Dispatcher,
        end_claim: Callable[[], None],
    ) -> None:
        super().__init__(connection, shared.lock, shared.outcomes_due)
        self._shared = shared
        self._dispatcher = dispatcher
        self._end_claim = end_claim

    def _take_requests(self) -> Iterator[pb.ReportRequest]:
        shared = self._shared
        # Cleared first, or a failure could be left with neither a bell nor a pause.
        shared.gathering_failures = False
        reports = shared.ledger.take_outcomes()
        shared.gathering_failures = any(each.outcomes[-1].HasField("failure") for each in reports)
        if shared.ledger.free:
            shared.slots_freed.set()  # An abandoned handler frees its slot with no verdict.
        return (
            pb.ReportRequest(
                worker_id=shared.worker_id,
                outcomes=outcomes,
                regrant=pb.Regrant(claim_id=claim_id, slots=slots, takes_leases=True),
            )
            for outcomes, claim_id, slots in reports
        )

    def _pause(self) -> float | None:
        return _GATHER_SECONDS if self._shared.gathering_failures else None

    def _receive(self, response: pb.ReportResponse) -> None:
        if not (verdicts := list(response.verdicts)):
            return
        shared, claimed = self._shared, response.claimed
        checkpoints = {each.token: each.data for each in claimed.checkpoints}
        attempts = shared.attempts_for(claimed.leases, checkpoints)
        with self._lock:
            shared.ledger.settle(response.regranted, len(attempts))
            if attempts:
                shared.ledger.accept(attempts)
            if shared.ledger.free or not response.regranted:
                shared.slots_freed.set()
        if attempts:
            self._dispatcher.start(attempts.values())
        if stale := verdicts.count(pb.VERDICT_STALE):
            log.warning("%d outcome(s) came after their leases ended, and were dropped", stale)
        for refusal in response.refusals.values():
            log.error("the broker refused an outcome: %s", refusal.message)

    def _reset(self) -> None:
        if self._shared.ledger.void_reports():
            self._end_claim()
