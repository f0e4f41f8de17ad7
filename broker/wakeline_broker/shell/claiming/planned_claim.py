"""One claim for the free slots of several waiting workers."""

from collections.abc import Collection, Iterable, Mapping
from typing import Self

from wakeline_broker.contract import Lease
from wakeline_broker.core.queue_picker import QueuePicker, deal
from wakeline_broker.shell.claiming.leasing import CLAIM_JOBS
from wakeline_broker.shell.claiming.waiting_worker import WaitingWorker


class PlannedClaim:
    """Its workers wait for it, even those that are closed meanwhile, until `end` is called."""

    def __init__(self, queue: str, slots: list[str], waiters: Collection[WaitingWorker]) -> None:
        self.queue = queue
        self.slots = slots
        self._waiters = waiters
        for waiter in waiters:
            waiter.begin_claim()

    @classmethod
    def begin(
        cls, picker: QueuePicker, free: Mapping[WaitingWorker, int], now: float
    ) -> Self | None:
        """None if no queue may have work."""
        waiters = {waiter.worker_id: waiter for waiter in free}
        slots = {worker_id: free[waiter] for worker_id, waiter in waiters.items()}
        choice = picker.take(min(sum(slots.values()), CLAIM_JOBS), now) if slots else None
        return cls(choice[0], deal(slots, choice[1]), waiters.values()) if choice else None

    def end(self, leases: Iterable[Lease], reporting: Collection[WaitingWorker] = ()) -> None:
        dealt: dict[str, list[Lease]] = {waiter.worker_id: [] for waiter in self._waiters}
        for lease in leases:
            dealt[lease.worker_id].append(lease)
        for waiter in self._waiters:
            waiter.end_claim(dealt[waiter.worker_id], reporting=waiter in reporting)
