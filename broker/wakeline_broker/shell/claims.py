"""Turns workers' free slots into leases."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from wakeline_broker.contract import Lease
from wakeline_broker.core.prospects import Prospects
from wakeline_broker.shell import leasing
from wakeline_broker.shell.crew import Crew
from wakeline_broker.shell.leases import Leases
from wakeline_broker.shell.leasing import CLAIM_JOBS, Appetite, claim_from, openings
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.suspects import SuspectCache, Trials
from wakeline_broker.shell.taker import Taker


class Claims:
    def __init__(self, runtime: Runtime, leases: Leases, suspects: SuspectCache) -> None:
        self._runtime = runtime
        self._suspects = suspects
        self._hand_back = leases.hand_back
        self._crews: dict[Appetite, Crew] = {}
        self._takers: dict[tuple[str, int], Taker] = {}

    @contextmanager
    def waiting(self, worker_id: str, appetite: Appetite, claim_id: int = 0) -> Iterator[Taker]:
        if appetite not in self._crews:
            self._crews[appetite] = Crew(self._runtime, self._suspects, appetite)
            self._runtime.health.spawn(self._crews[appetite].run)
        crew = self._crews[appetite]
        taker = self._takers[worker_id, claim_id] = Taker(worker_id, crew.free, crew.wake)
        crew.join(taker)
        try:
            yield taker
        finally:
            taker.abandon(self._hand_back)
            if self._takers.get((worker_id, claim_id)) is taker:
                del self._takers[worker_id, claim_id]
            del crew.members[taker]
            if not crew.members:
                del self._crews[appetite]
                crew.wake.fire()

    def regrant(self, worker_id: str, claim_id: int, slots: int) -> bool:
        """Add to the grant of a waiting stream, if it is here."""
        taker = self._takers.get((worker_id, claim_id)) if claim_id else None
        return taker is not None and taker.regrant(slots)

    async def immediate(
        self, worker_id: str, appetite: Appetite, slots: int
    ) -> tuple[list[Lease], float | None]:
        """What is due now, and how many seconds until more may be."""
        leases: list[Lease] = []
        claiming = self._runtime.health.start(self._claim_into(leases, worker_id, appetite, slots))

        def hand_back(_: object) -> None:
            if not claiming.cancelled():
                claiming.exception()  # Its caller has left, or has it already.
            self._hand_back(leases)

        try:
            return leases, await asyncio.shield(claiming)
        except BaseException:
            claiming.add_done_callback(hand_back)
            raise

    async def _claim_into(
        self, leases: list[Lease], worker_id: str, appetite: Appetite, slots: int
    ) -> float | None:
        runtime = self._runtime
        trials = Trials(runtime, self._suspects, appetite)
        await trials.look_at(worker_id)
        trials.review([worker_id])
        if trials.may_take(worker_id, idle=False):
            leases += await trials.offer(worker_id, slots)
        if not leases:
            trials.release_if_empty(worker_id)
        due_in = None
        if not leases and not trials.withheld:
            due_in = await self._claim_ordinary(leases, worker_id, appetite, slots)
            if not leases and trials.may_take(worker_id, idle=True):
                leases += await trials.offer(worker_id, slots)
        if trials.waiting or trials.withheld:
            return trials.pause if due_in is None else min(due_in, trials.pause)
        return due_in

    async def _claim_ordinary(
        self, leases: list[Lease], worker_id: str, appetite: Appetite, slots: int
    ) -> float | None:
        runtime = self._runtime
        prospects = Prospects(appetite.queues, appetite.weights, runtime.chance)
        prospects.update(await openings(runtime, appetite))
        size, slots = 0, min(slots, CLAIM_JOBS)
        while len(leases) < slots and size < leasing.CLAIM_BYTES:
            choice = prospects.take(slots - len(leases), runtime.now())
            if choice is None:
                break
            leases += await claim_from(
                runtime, appetite, prospects, choice[0], [worker_id] * choice[1]
            )
            size = sum(lease.size for lease in leases)
        next_due = prospects.next_due()
        return None if next_due is None else max(0.0, next_due - runtime.now())
