"""Where handlers and streams meet: the ledger, its lock, and a bell for each stream."""

import threading
from concurrent.futures import Future

from wakeline.v1.types_pb2 import Progress
from wakeline.v1.worker_pb2 import Outcome
from wakeline.worker.running.attempt import Attempt, lease_ended
from wakeline.worker.running.threads import uncancellable
from wakeline.worker.session.ledger import Ledger


class SharedLedger:
    """Every method may be called from any thread."""

    def __init__(self, worker_id: str, concurrency: int) -> None:
        self.worker_id = worker_id
        self.ledger: Ledger[Attempt] = Ledger(concurrency)
        self.lock = threading.Lock()
        self.slots_freed = threading.Event()
        self.beats_due = threading.Event()
        self.outcomes_due = threading.Event()

    def held(self) -> int:
        with self.lock:
            return self.ledger.held

    def running(self) -> list[Attempt]:
        with self.lock:
            return self.ledger.running()

    def finish(self, outcome: Outcome) -> None:
        """Takes no lock, and rings only for the first outcome of a batch."""
        self.ledger.finish(outcome)
        if not self.outcomes_due.is_set():
            self.outcomes_due.set()

    def abandon(self, outcome: Outcome) -> None:
        with self.lock:
            self.ledger.abandon(outcome.token, outcome)
        self.outcomes_due.set()

    def send_progress(self, token: str, fraction: float, message: str) -> None:
        with self.lock:
            if self.ledger.is_running(token):
                self.ledger.updates.set_progress(
                    token, Progress(fraction=fraction, message=message)
                )

    def send_checkpoint(self, token: str, data: bytes) -> Future[None]:
        committed: Future[None] = uncancellable()
        with self.lock:
            if self.ledger.is_running(token):
                self.ledger.updates.set_checkpoint(token, data, committed)
            else:
                committed.set_exception(lease_ended())
        self.beats_due.set()
        return committed
