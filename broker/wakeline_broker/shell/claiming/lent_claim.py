"""A claim loop's next claim, while a write has it. `carrying.py` explains when that is."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import TypeVar

from wakeline_broker.contract import Claim, Claimed, Lease
from wakeline_broker.core.queue_picker import QueuePicker
from wakeline_broker.shell.claiming import leasing
from wakeline_broker.shell.claiming.leasing import WorkerKind
from wakeline_broker.shell.claiming.planned_claim import PlannedClaim
from wakeline_broker.shell.claiming.waiting_worker import WaitingWorker
from wakeline_broker.shell.hints import Work
from wakeline_broker.shell.runtime import Runtime

T = TypeVar("T")

_BYTES = 256 * 1024
"""The write's caller waits for the claim's answer too. The loop claims the rest afterwards."""


class LentClaim:
    """Call `carry` at once, and `announce` as soon as that returns."""

    def __init__(
        self,
        runtime: Runtime,
        worker_kind: WorkerKind,
        picker: QueuePicker,
        plan: PlannedClaim,
        freeing: Mapping[WaitingWorker, int],
        give_back: Callable[["LentClaim"], None],
    ) -> None:
        self._runtime = runtime
        self._worker_kind = worker_kind
        self._picker = picker
        self._plan = plan
        self._freeing = freeing
        self._give_back = give_back
        self.leases: Sequence[Lease] = ()
        self.failed = True
        self.seen: str | None = None
        """Its queue, once the claim has looked there after the write."""

    async def carry(
        self, write: Callable[[Claim, Collection[str], float], Awaitable[tuple[T, Claimed | None]]]
    ) -> T:
        """`write` gets the claim, the queues that its workers serve first, and the time."""
        runtime, kind, queue = self._runtime, self._worker_kind, self._plan.queue
        now, max_bytes = runtime.now(), min(_BYTES, leasing.CLAIM_BYTES)
        claim = leasing.new_claim(runtime, kind, queue, self._plan.slots, now, max_bytes)
        ahead = kind.queues[: kind.queues.index(queue)] if kind.queues and not kind.weights else ()
        try:
            written, claimed = await runtime.guard(write(claim, ahead, now))
        except BaseException:
            self._plan.end(())
            self._give_back(self)
            raise
        self.failed = False
        for waiter, slots in self._freeing.items():
            waiter.grant(slots)
        if claimed is None:
            self._picker.add(queue, now)
        else:
            self.leases, self.seen = claimed.leases, queue
            self._picker.add(queue, claimed.next_due)
            self._picker.tried(queue, len(claimed.leases))
            runtime.stats.claimed(queue, claimed.leases, now)
        self._plan.end(self.leases, self._freeing)
        return written

    def announce(self, work: Work, ended: Collection[int] = ()) -> None:
        """Tell of the commit while the loop still knows which queue it need not look at again."""
        self._runtime.hints.committed(work, ended)
        self._give_back(self)
