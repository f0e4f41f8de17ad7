"""Gives suspects to workers, and keeps workers free for those that must run alone."""

import asyncio
import math
from collections.abc import Iterable
from typing import NamedTuple

from wakeline_broker.contract import Isolation, Lease, Suspects, WorkerLeases
from wakeline_broker.core import isolation
from wakeline_broker.core.isolation import ALONE
from wakeline_broker.core.worker_turns import WorkerTurns
from wakeline_broker.shell.claiming.leasing import WorkerKind, claim_suspects
from wakeline_broker.shell.runtime import Runtime

_URGENT_SECONDS = 0.05
"""How old a snapshot may be while there is a suspect to place or a worker is withheld."""


class Snapshot(NamedTuple):
    waiting: list[Suspects]
    holdings: dict[str, WorkerLeases]


class SuspectCache:
    """The broker's latest look at the store's suspects. Most of the time there are none."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store if isinstance(runtime.store, Isolation) else None
        self._reading = asyncio.Lock()
        self._snapshot: Snapshot | None = None
        self._read_at = -math.inf
        self._took = 0.0
        self.turns = WorkerTurns(runtime.lease_seconds)

    def forget(self) -> None:
        self._read_at = -math.inf

    async def read(self, max_age: float) -> Snapshot | None:
        """`max_age` applies while there are suspects. Otherwise it is the poll interval."""
        runtime, store = self._runtime, self._store
        if store is None:
            return None
        async with self._reading:
            if not self._fresh(max_age):
                self._read_at = started = runtime.clock.monotonic()
                try:
                    self._snapshot = await self._look(store)
                except BaseException:
                    self.forget()
                    raise
                self._took = runtime.clock.monotonic() - started
            return self._snapshot

    @property
    def is_clear(self) -> bool:
        """Whether the latest look found no suspects, and the next is not overdue."""
        age = self._runtime.clock.monotonic() - self._read_at
        recent = age < 2 * self._runtime.poll_interval and not self._reading.locked()
        return self._store is None or (self._snapshot is None and recent)

    async def holding(self, worker_id: str) -> WorkerLeases | None:
        assert self._store
        return (await self._runtime.guard(self._store.holdings([worker_id]))).get(worker_id)

    def _fresh(self, max_age: float) -> bool:
        """However many suspects there are, most of the time is left to the claims."""
        poll = self._runtime.poll_interval
        longest = min(max(max_age, 4 * self._took), poll) if self._snapshot else poll
        return self._runtime.clock.monotonic() - self._read_at < longest

    async def _look(self, store: Isolation) -> Snapshot | None:
        runtime, now = self._runtime, self._runtime.now()
        if (waiting := await runtime.guard(store.suspects(now))) is None:
            self.turns.clear()
            return None
        holdings = await runtime.guard(store.holdings())
        self.turns.forget_the_gone(now)
        return Snapshot(sorted(waiting), holdings)


class SuspectPlacer:
    """Decides for the workers of one kind. No ordinary claim for them may be under way."""

    def __init__(self, runtime: Runtime, cache: SuspectCache, worker_kind: WorkerKind) -> None:
        self._runtime = runtime
        self._cache = cache
        self._worker_kind = worker_kind
        self._names = {declaration.name for declaration in worker_kind.declarations}
        self._holdings: dict[str, WorkerLeases] = {}
        self._snapshot: Snapshot | None = None
        self._held_until: dict[str, dict[int, float]] = {}
        """By queue and group, when to try again after a claim that found none."""
        self._wanted: list[Suspects] = []
        """Those that need an empty worker, and may be able to start once it is."""
        self.waiting: list[Suspects] = []
        """Those that these workers can take, the longest waiting first."""
        self.ready: list[Suspects] = []
        """Those of them that are not known to be held back."""
        self.withheld: set[str] = set()
        """The workers that get no ordinary work for now."""
        self.pause = min(runtime.poll_interval, runtime.lease_seconds / 10)
        """How long to wait before the next review, if either of those has any."""

    @property
    def is_clear(self) -> bool:
        """Whether an ordinary claim needs no review first."""
        return self._snapshot is None and self._cache.is_clear

    async def look(self) -> bool:
        """Whether there is a new snapshot to review."""
        self._sift()
        urgent = self.ready or self._wanted or self.withheld
        snapshot = await self._cache.read(_URGENT_SECONDS if urgent else self.pause)
        if snapshot is self._snapshot:
            return False
        self._snapshot, queues = snapshot, self._worker_kind.queues
        self._holdings = snapshot.holdings if snapshot else {}
        self.waiting = [
            each
            for each in (snapshot.waiting if snapshot else ())
            if each.name in self._names and (not queues or each.queue in queues)
        ]
        self._held_until = {e.queue: self._held_until.get(e.queue, {}) for e in self.waiting}
        self._sift()
        return True

    async def look_at(self, worker_id: str) -> None:
        """For a worker that polls. Its previous claim may have gone to another broker."""
        await self.look()
        if self._snapshot:
            holding = await self._cache.holding(worker_id)
            self._holdings = {worker_id: holding} if holding else {}

    def stir(self, queues: Iterable[str]) -> None:
        """These queues may have room again."""
        for queue in queues:
            self._held_until.pop(queue, None)

    def review(self, worker_ids: Iterable[str]) -> None:
        now, ids = self._runtime.now(), worker_ids if self._snapshot else ()
        withholds, kind = self._cache.turns.withholds, self._worker_kind
        self.withheld = {
            id for id in ids if withholds(id, kind, self._holdings.get(id), self._wanted, now)
        }

    def release_if_empty(self, worker_id: str) -> None:
        """A worker that polls does not wait for a suspect. Given nothing, it may leave."""
        if worker_id in self.withheld and worker_id not in self._holdings:
            self._cache.turns.release(worker_id, self._runtime.now())
            self.withheld.remove(worker_id)

    def may_take(self, worker_id: str, *, idle: bool, silent: bool = False) -> bool:
        """A worker that is new, or has just been withheld, does ordinary work first.

        One that has been silent since it lost its suspects may be frozen. It must not get them
        again and again, as if they had frozen it.
        """
        if not self.ready:
            return False
        holding = self._holdings.get(worker_id)
        if not self._cache.turns.is_rested(worker_id, self._runtime.now()) and (
            holding or not idle
        ):
            return False
        if silent and not (holding and holding.suspects):
            return False
        return any(isolation.room(holding, each.group) for each in self.ready)

    async def offer(self, worker_id: str, slots: int, *, silent: bool = False) -> list[Lease]:
        """Lease suspects to a worker that `may_take` them. Those that cannot start are skipped."""
        runtime, holding = self._runtime, await self._cache.holding(worker_id)
        if holding:
            self._holdings[worker_id] = holding
        else:
            self._holdings.pop(worker_id, None)
        if not self.may_take(worker_id, idle=True, silent=silent):
            return []
        for queue, group in dict.fromkeys((each.queue, each.group) for each in self.ready):
            if not (room := min(slots, isolation.room(holding, group))):
                continue
            # Taken before the claim, so that a hint that comes during it is not lost.
            held_until = self._held_until.setdefault(queue, {})
            taken = await claim_suspects(
                runtime, self._worker_kind, queue, [worker_id] * room, group
            )
            if taken.leases:
                self._cache.forget()
                return taken.leases
            # Another broker's hint can be lost, so even a full queue is tried now and then.
            retry_at = runtime.now() + runtime.lease_seconds / 3
            held_until[group] = retry_at if taken.next_due is None else taken.next_due
        self._sift()
        return []

    def _sift(self) -> None:
        now, lease = self._runtime.now(), self._runtime.lease_seconds
        times = [(e, self._held_until.get(e.queue, {}).get(e.group, 0.0)) for e in self.waiting]
        self.ready = [each for each, at in times if at <= now]
        self._wanted = [each for each, at in times if each.group == ALONE and at <= now + lease]
