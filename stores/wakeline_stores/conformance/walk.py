"""FlowControl: a seeded random walk, with each claim checked against a plain model."""

import random
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from msgspec.structs import replace

from wakeline_broker.contract import TERMINAL, Declaration, Limits, NewJob
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import FlowStore, drain, finish, limit
from wakeline_stores.conformance.moves import (
    BOTH,
    NOW,
    cancel,
    label_of,
    new,
    requeue,
    retry,
    tallies,
)

_LIMITS: list[dict[str, Any]] = [
    {},
    {"concurrency": 3},
    {"per_key": 2},
    {"per_key": 1, "concurrency": 4},
    {"ordered": True},
    {"ordered": True},
    {"ordered": True, "concurrency": 2},
]


class Walk:
    def __init__(self, store: FlowStore, seed: int) -> None:
        self.store, self.random = store, random.Random(seed)
        self.now, self.limits = NOW, Limits()
        self.waiting: list[NewJob] = []
        self.running: list[NewJob] = []
        self.failed: list[NewJob] = []
        self.order: list[str] = []

    def may_start(self, job: NewJob) -> bool:
        limits = self.limits
        if job.due_at > self.now or len(self.running) >= (limits.concurrency or 999):
            return False
        busy = sum(other.key == job.key for other in self.running)
        if job.key and limits.ordered:
            own = (other.id for other in self.waiting if other.key == job.key)
            return not busy and job.id == min(own, key=self.order.index)
        return not job.key or busy < (limits.per_key or 999)

    async def enqueue(self) -> None:
        pick = self.random.choice
        job = new(
            f"{len(self.order)}",
            name=pick(["job", "other"]),
            key=pick(["", "a", "a", "b", "c"]),
            priority=pick([0, 0, 1]),
            due_at=self.now + pick([0, 0, 0, 3, 50]),
        )
        await self.store.enqueue([job], self.now)
        self.waiting.append(job)
        self.order.append(job.id)

    async def claim(self, count: int = 0, declared: tuple[Declaration, ...] = ()) -> None:
        count = count or self.random.choice([1, 2, 9])
        declared = declared or self.random.choice([BOTH, BOTH, BOTH[:1]])
        names = {each.name for each in declared}

        def ready() -> dict[str, NewJob]:
            return {j.id: j for j in self.waiting if j.name in names and self.may_start(j)}

        leases = await drain(self.store, count, self.now, declarations=declared)
        for lease in leases:
            assert lease.job_id in ready(), "a job started against a limit or out of order"
            job = ready()[lease.job_id]
            assert job.priority == max(each.priority for each in ready().values())
            self.waiting.remove(job)
            self.running.append(job)
        assert len(leases) == count or not ready(), "a job that may start is stuck"

    async def succeed(self) -> None:
        if job := self._draw(self.running):
            await finish(self.store, label_of(job.id))

    async def retry(self) -> None:
        if job := self._draw(self.running):
            job = replace(job, due_at=self.now + self.random.choice([0, 50]))
            await retry(self.store, label_of(job.id), job.due_at, self.now)
            self.waiting.append(job)

    async def cancel(self) -> None:
        if job := self._draw(self.random.choice([self.waiting, self.running])):
            await cancel(self.store, label_of(job.id))
            self.failed.append(job)

    async def requeue(self) -> None:
        if job := self._draw(self.failed):
            await requeue(self.store, label_of(job.id))
            self.waiting.append(replace(job, due_at=NOW))
            self.order.remove(job.id)
            self.order.append(job.id)

    async def relimit(self) -> None:
        limits = self.random.choice(_LIMITS)
        await limit(self.store, **limits)
        self.limits = Limits(**limits)

    def steps(self, count: int) -> Iterator[Callable[[], Awaitable[None]]]:
        steps: dict[Callable[[], Awaitable[None]], int] = {
            self.enqueue: 6,
            self.claim: 8,
            self.succeed: 5,
            self.retry: 2,
            self.cancel: 2,
            self.requeue: 1,
            self.relimit: 1,
        }
        for step in self.random.choices(list(steps), list(steps.values()), k=count):
            self.now += self.random.choice([0, 0, 1])
            yield step

    def _draw(self, jobs: list[NewJob]) -> NewJob | None:
        return jobs.pop(self.random.randrange(len(jobs))) if jobs else None


class WalkTests(Fixtures):
    async def test_a_random_walk_keeps_every_limit_and_leaves_nothing_stuck(
        self, store: FlowStore, seed: int = 24
    ) -> None:
        walk = Walk(store, seed)
        for step in walk.steps(400):
            await step()
        while walk.waiting or walk.running:
            walk.now += 10
            await walk.claim()
            await walk.succeed()
        assert (await tallies(store)).keys() <= TERMINAL
