"""Claims for the waiting workers that take the same jobs, with one query for all."""

import asyncio
import math
from itertools import islice

from wakeline_broker.contract import Lease
from wakeline_broker.core.queue_picker import QueuePicker, deal
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.claiming.leasing import CLAIM_JOBS, WorkerKind, claim_from, start_times
from wakeline_broker.shell.claiming.suspects import SuspectCache, SuspectPlacer
from wakeline_broker.shell.claiming.unread import UnreadJobs
from wakeline_broker.shell.claiming.waiting_worker import WaitingWorker
from wakeline_broker.shell.hints import Work
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.wakeup import Wakeup

_FEW = 16


class ClaimLoop:
    """Claims for the waiting workers of one kind."""

    def __init__(
        self, runtime: Runtime, suspects: SuspectCache, unread: UnreadJobs, worker_kind: WorkerKind
    ) -> None:
        self._runtime = runtime
        self._unread = unread
        self._worker_kind = self._claims_as = worker_kind
        self._names = {declaration.name for declaration in worker_kind.declarations}
        self._picker = QueuePicker(worker_kind.queues, worker_kind.weights, runtime.chance)
        self._poll_at = -math.inf
        # Thousands of idle workers must not make a claim for one job dear.
        self._breadth = _FEW
        self._placer = SuspectPlacer(runtime, suspects, worker_kind)
        self._reviewed = False
        self.members: dict[WaitingWorker, None] = {}
        self.free: dict[WaitingWorker, None] = {}
        """Those that can take a job, the longest idle first."""
        self.wake = Wakeup()

    def join(self, waiter: WaitingWorker) -> None:
        self.members[waiter] = None
        self._reviewed = False

    async def run(self) -> None:
        with self._runtime.hints.on_work(self._hear):
            while self.members:
                try:
                    await self._step()
                except Refusal:
                    self._poll_at = -math.inf
                    await asyncio.sleep(self._runtime.poll_interval / 4)

    async def _step(self) -> None:
        # A claim follows each poll, so that polls cannot crowd the claims out.
        if self._owes_poll():
            await self._poll()
        await self._review()
        if await self._try_suspects() or await self._serve():
            return
        # Slots may have come during the review. Their worker is not idle until a poll says so.
        if self._owes_poll() or not await self._try_suspects(idle=True):
            await self.wake.wait(self._rest())

    def _owes_poll(self) -> bool:
        return bool(self.free) and self._poll_at <= self._runtime.clock.monotonic()

    def _rest(self) -> float | None:
        runtime, rest = self._runtime, math.inf
        if self.free:
            next_due = self._picker.next_due()
            until_due = math.inf if next_due is None else next_due - runtime.now()
            rest = min(self._poll_at - runtime.clock.monotonic(), until_due)
        if self._placer.waiting or self._placer.withheld:
            rest = min(rest, self._placer.pause)
        return None if rest == math.inf else rest

    async def _review(self) -> None:
        placer = self._placer
        if not await placer.look() and self._reviewed:
            return
        withheld, self._reviewed = placer.withheld, True
        placer.review(waiter.worker_id for waiter in self.members)
        for waiter in self.members if withheld or placer.withheld else ():
            waiter.withhold(waiter.worker_id in placer.withheld)

    async def _try_suspects(self, *, idle: bool = False) -> bool:
        """Offer suspects to the first worker with room, before other jobs use up a limit."""
        placer = self._placer
        for waiter in list(self.members) if placer.ready else ():
            if waiter.open and placer.may_take(waiter.worker_id, idle=idle, silent=waiter.silent):
                leases: list[Lease] = []
                waiter.begin_claim()
                try:
                    leases = await placer.offer(
                        waiter.worker_id, waiter.slots, silent=waiter.silent
                    )
                finally:
                    waiter.end_claim(leases, suspects=True)
                if leases:
                    return True
        return False

    async def _poll(self) -> None:
        """The interval runs from the answer, unless a hint asks for another poll meanwhile."""
        runtime = self._runtime
        self._poll_at = math.inf
        found = await start_times(runtime, self._worker_kind)
        self._picker.update(found)
        self._claims_as = await self._unread.include(self._worker_kind, self._picker)
        self._placer.stir(queue for queue, due_at in found.items() if due_at <= runtime.now())
        self._poll_at = min(self._poll_at, runtime.clock.monotonic() + runtime.poll_interval)

    async def _serve(self) -> bool:
        """Make one claim, if a queue may have work."""
        if not self.free:
            return False
        waiters = {waiter.worker_id: waiter for waiter in islice(self.free, self._breadth)}
        crowded = len(self.free) > self._breadth
        free = {worker_id: 1 if crowded else waiter.slots for worker_id, waiter in waiters.items()}
        choice = self._picker.take(min(sum(free.values()), CLAIM_JOBS), self._runtime.now())
        if choice is None:
            return False
        queue, slots = choice[0], deal(free, choice[1])
        dealt: dict[str, list[Lease]] = {worker_id: [] for worker_id in waiters}
        for waiter in waiters.values():
            waiter.begin_claim()
        try:
            for lease in await claim_from(
                self._runtime, self._claims_as, self._picker, queue, slots
            ):
                dealt[lease.worker_id].append(lease)
            self._breadth = max(_FEW, 8 * sum(map(len, dealt.values())))
        finally:
            for worker_id, waiter in waiters.items():
                waiter.end_claim(dealt[worker_id])
        return True

    def _hear(self, work: Work | None) -> None:
        if work is None:
            self._poll_at = -math.inf
        for (queue, name), due_at in (work or {}).items():
            if name is None or name in self._names:
                self._picker.add(queue, due_at)
                self._placer.stir([queue])
        self.wake.fire()
