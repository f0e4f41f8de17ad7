"""Claims for the waiting workers that take the same jobs, with one query for all."""

import asyncio
import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from wakeline_broker.contract import Agenda, Claim, Declaration, Lease
from wakeline_broker.core import flow, machine
from wakeline_broker.core.prospects import Prospects, deal
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.hints import Work
from wakeline_broker.shell.pulse import Pulse
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.taker import Taker

_FEW = 16
CLAIM_JOBS = 2000
CLAIM_BYTES = 4 * 1024 * 1024


class Appetite(NamedTuple):
    """What a worker takes. Workers with the same appetite share their claim queries."""

    declarations: tuple[Declaration, ...]
    queues: tuple[str, ...]
    weights: tuple[int, ...] = ()


class Crew:
    """The waiting workers that have one appetite."""

    def __init__(self, runtime: Runtime, appetite: Appetite) -> None:
        self._runtime = runtime
        self._appetite = appetite
        self._names = {declaration.name for declaration in appetite.declarations}
        self._prospects = Prospects(appetite.queues, appetite.weights, runtime.chance)
        self._poll_at = -math.inf
        # Thousands of idle workers must not make a claim for one job dear.
        self._breadth = _FEW
        self.members = 0
        self.free: dict[Taker, None] = {}
        """Those that can take a job, the longest idle first."""
        self.wake = Pulse()

    async def run(self) -> None:
        with self._runtime.hints.on_work(self._hear):
            while self.members:
                try:
                    await self._step()
                except Refusal:
                    self._poll_at = -math.inf
                    await asyncio.sleep(self._runtime.poll_interval / 4)

    async def _step(self) -> None:
        runtime = self._runtime
        # A claim follows each poll, so that polls cannot crowd the claims out.
        if self.free and self._poll_at <= runtime.clock.monotonic():
            await self._poll()
        if not self.free:
            await self.wake.wait()
        elif not await self._serve():
            next_due = self._prospects.next_due()
            until_due = math.inf if next_due is None else next_due - runtime.now()
            await self.wake.wait(min(self._poll_at - runtime.clock.monotonic(), until_due))

    async def _poll(self) -> None:
        """The interval runs from the answer, unless a hint asks for another poll meanwhile."""
        runtime = self._runtime
        self._poll_at = math.inf
        self._prospects.update(await openings(runtime, self._appetite))
        self._poll_at = min(self._poll_at, runtime.clock.monotonic() + runtime.poll_interval)

    async def _serve(self) -> bool:
        """Make one claim, if a queue may have work."""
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
        self.wake.fire()


async def openings(runtime: Runtime, appetite: Appetite) -> dict[str, float]:
    """When each queue may have work. Those with none before the next poll may be left out."""
    store, now = runtime.store, runtime.now()
    names = [declaration.name for declaration in appetite.declarations]
    if not isinstance(store, Agenda):
        return await runtime.guard(store.due(names))
    until = now + 2 * runtime.poll_interval
    return await runtime.guard(store.openings(names, appetite.queues, flow, now, until))


async def claim_from(
    runtime: Runtime, appetite: Appetite, prospects: Prospects, queue: str, slots: Sequence[str]
) -> list[Lease]:
    now, lease = runtime.now(), runtime.lease_seconds
    stamp = machine.stamp_at(now)
    claim = Claim(queue, appetite.declarations, slots, lease, CLAIM_BYTES, flow, stamp)
    claimed = await runtime.guard(runtime.store.claim(claim, now))
    prospects.add(queue, claimed.next_due)
    prospects.tried(queue, len(claimed.leases))
    if claimed.leases:
        runtime.stats.claimed(queue, claimed.leases, now)
        runtime.hints.committed()
    return claimed.leases
