"""The Claim stream: trades free slots for leases."""

import math
import time

from wakeline.v1 import worker_pb2 as pb
from wakeline.v1.worker_pb2_grpc import WorkerServiceStub
from wakeline.worker.running.dispatch import Dispatcher
from wakeline.worker.session.connection import WorkerConnection
from wakeline.worker.session.shared_ledger import SharedLedger
from wakeline.worker.session.stream import Stream

_POLL_SECONDS = 1.0
_SHORTEST_POLL_SECONDS = 0.02


class Claims(Stream[pb.ClaimRequest, pb.ClaimResponse]):
    """Grants each slot as it comes free, and lets the broker push leases."""

    method = staticmethod(lambda channel: WorkerServiceStub(channel).Claim)
    # Nothing is due or running, and no more will be asked for. A waiting claim never says so.
    exhausted = False

    def __init__(
        self,
        connection: WorkerConnection,
        shared: SharedLedger,
        dispatcher: Dispatcher,
        hello: pb.Hello,
    ) -> None:
        super().__init__(connection, shared.lock, shared.slots_freed)
        self._shared = shared
        self._dispatcher = dispatcher
        self._hello = hello
        self._greeted = False
        self._lease_seconds = 0.0
        self._checkpoints: dict[str, bytes] = {}

    def _take_requests(self) -> list[pb.ClaimRequest]:
        slots = 0 if self._ending.is_set() else self._grant()
        if self._greeted and not slots:
            return []
        hello = None if self._greeted else self._hello
        self._hello.claim_id = self._shared.ledger.claim_id
        self._greeted = True
        return [self._request(hello, slots)]

    def _grant(self) -> int:
        return self._shared.ledger.grant()

    def _request(self, hello: pb.Hello | None, slots: int) -> pb.ClaimRequest:
        return pb.ClaimRequest(hello=hello, slots=slots)

    def _receive(self, response: pb.ClaimResponse) -> None:
        shared = self._shared
        if response.lease_seconds != self._lease_seconds:
            self._connection.lease_seconds = self._lease_seconds = response.lease_seconds
            shared.beats_due.set()
        for checkpoint in response.checkpoints:
            self._checkpoints[checkpoint.token] = checkpoint.data
        if not response.leases:
            return
        attempts = shared.attempts_for(response.leases, self._checkpoints)
        with self._lock:
            shared.ledger.accept(attempts)
        self._dispatcher.start(attempts.values())

    def _reset(self) -> None:
        self._greeted = False
        self._checkpoints.clear()
        self._shared.ledger.void_grant()


class ImmediateClaims(Claims):
    """Asks for what is due now, one request at a time, until nothing is due or running."""

    _asking = False
    # Whether no lease has been held since before the request in flight. Otherwise an outcome may
    # have made a job due after the broker looked.
    _idle = False
    _ask_at = 0.0

    def _grant(self) -> int:
        ledger = self._shared.ledger
        idle = not ledger.held
        became_idle = idle and not self._idle
        if self._asking or self.exhausted or (time.monotonic() < self._ask_at and not became_idle):
            return 0
        slots = ledger.grant()
        self._asking, self._idle = bool(slots), idle
        return slots

    def _request(self, hello: pb.Hello | None, slots: int) -> pb.ClaimRequest:
        return pb.ClaimRequest(hello=hello, slots=slots, immediate=bool(slots))

    def _pause(self) -> float:
        wait = self._ask_at - time.monotonic()
        return wait if wait > 0 else _POLL_SECONDS

    def _receive(self, response: pb.ClaimResponse) -> None:
        super()._receive(response)
        if response.leases:
            self._idle = False
        if not response.answered:
            return
        due = response.next_due_seconds if response.HasField("next_due_seconds") else math.inf
        pause = 0 if response.leases else min(max(due, _SHORTEST_POLL_SECONDS), _POLL_SECONDS)
        with self._lock:
            self._shared.ledger.void_grant()
            self._asking = False
            self._ask_at = time.monotonic() + pause
            self.exhausted = self._idle and due > 0
        self._bell.set()

    def _reset(self) -> None:
        super()._reset()
        self._asking = False
        self._ask_at = 0.0
