"""Claims for the waiting workers that take the same jobs, with one query for all."""

import asyncio
import math
from itertools import islice

from wakeline_broker.contract import Lease
from wakeline_broker.core.prospects import Prospects, deal
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.hints import Work
from wakeline_broker.shell.leasing import CLAIM_JOBS, Appetite, claim_from, openings
from wakeline_broker.shell.pulse import Pulse
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.suspects import SuspectCache, Trials
from wakeline_broker.shell.taker import Taker

_FEW = 16


class Crew:
    """The waiting workers that have one appetite."""

    def __init__(self, runtime: Runtime, suspects: SuspectCache, appetite: Appetite) -> None:
        self._runtime = runtime
        self._appetite = appetite
        self._names = {declaration.name for declaration in appetite.declarations}
        self._prospects = Prospects(appetite.queues, appetite.weights, runtime.chance)
        self._poll_at = -math.inf
        # Thousands of idle workers must not make a claim for one job dear.
        self._breadth = _FEW
        self._trials = Trials(runtime, suspects, appetite)
        self._reviewed = False
        self.members: dict[Taker, None] = {}
        self.free: dict[Taker, None] = {}
        """Those that can take a job, the longest idle first."""
        self.wake = Pulse()

    def join(self, taker: Taker) -> None:
        self.members[taker] = None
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
            next_due = self._prospects.next_due()
            until_due = math.inf if next_due is None else next_due - runtime.now()
            rest = min(self._poll_at - runtime.clock.monotonic(), until_due)
        if self._trials.waiting or self._trials.withheld:
            rest = min(rest, self._trials.pause)
        return None if rest == math.inf else rest

    async def _review(self) -> None:
        trials = self._trials
        if not await trials.look() and self._reviewed:
            return
        withheld, self._reviewed = trials.withheld, True
        trials.review(taker.worker_id for taker in self.members)
        for taker in self.members if withheld or trials.withheld else ():
            taker.withhold(taker.worker_id in trials.withheld)

    async def _try_suspects(self, *, idle: bool = False) -> bool:
        """Offer suspects to the first worker with room, before other jobs use up a limit."""
        trials = self._trials
        for taker in list(self.members) if trials.ready else ():
            if taker.open and trials.may_take(taker.worker_id, idle=idle, silent=taker.silent):
                leases: list[Lease] = []
                taker.begin_claim()
                try:
                    leases = await trials.offer(taker.worker_id, taker.slots, silent=taker.silent)
                finally:
                    taker.end_claim(leases, suspects=True)
                if leases:
                    return True
        return False

    async def _poll(self) -> None:
        """The interval runs from the answer, unless a hint asks for another poll meanwhile."""
        runtime = self._runtime
        self._poll_at = math.inf
        found = await openings(runtime, self._appetite)
        self._prospects.update(found)
        self._trials.stir(queue for queue, due_at in found.items() if due_at <= runtime.now())
        self._poll_at = min(self._poll_at, runtime.clock.monotonic() + runtime.poll_interval)

    async def _serve(self) -> bool:
        """Make one claim, if a queue may have work."""
        if not self.free:
            return False
        takers = {taker.worker_id: taker for taker in islice(self.free, self._breadth)}
        crowded = len(self.free) > self._breadth
        free = {worker_id: 1 if crowded else taker.slots for worker_id, taker in takers.items()}
        choice = self._prospects.take(min(sum(free.values()), CLAIM_JOBS), self._runtime.now())
        if choice is None:
            return False
        queue, slots = choice[0], deal(free, choice[1])
        dealt: dict[str, list[Lease]] = {worker_id: [] for worker_id in takers}
        for taker in takers.values():
            taker.begin_claim()
        try:
            for lease in await claim_from(
                self._runtime, self._appetite, self._prospects, queue, slots
            ):
                dealt[lease.worker_id].append(lease)
            self._breadth = max(_FEW, 8 * sum(map(len, dealt.values())))
        finally:
            for worker_id, taker in takers.items():
                taker.end_claim(dealt[worker_id])
        return True

    def _hear(self, work: Work | None) -> None:
        if work is None:
            self._poll_at = -math.inf
        for (queue, name), due_at in (work or {}).items():
            if name is None or name in self._names:
                self._prospects.add(queue, due_at)
                self._trials.stir([queue])
        self.wake.fire()
