"""What the application enqueues and declares."""

import asyncio
import json
import uuid
from typing import Any

import msgspec

from simulation.deployment import QUEUES
from simulation.system import plans
from simulation.system.clients import Client
from simulation.system.handlers import CRASHES
from simulation.world import LEASE, World
from wakeline.v1.job_pb2 import NewJob, UniqueWhile

LIMITS: tuple[dict[str, Any], ...] = (
    {},
    {"concurrency": 1},
    {"concurrency": 3, "per_key": 1},
    {"per_key": 2},
    {"ordered": True},
    {"ordered": True, "concurrency": 2},
    {"rate": {"count": 1, "per_seconds": 1, "burst": 2}},
)
SCHEDULE = "regular"
UNKNOWN = "unknown"
"""A name that no worker declares."""
UNDECODABLE = b"\xff"


class Workload:
    def __init__(self, world: World, client: Client) -> None:
        self._world = world
        self._rng = rng = world.rng
        self._client = client
        self.job_ids: list[str] = []
        self.workflow_ids: list[str] = []
        # As with faults, a run uses only some of the features, and uses those often.
        features = ("keys", "unique keys", "parents", "workflows", "delays", "priorities")
        self._uses = {feature for feature in features if rng.random() < 0.5}
        self.scheduled = rng.random() < 0.35
        self._kinds: list[str] = []
        """For the next jobs: some that kill their workers, and healthy ones that they outlast."""
        if world.has_crashers:
            self._kinds = rng.choices(list(CRASHES), k=rng.randint(1, 3))
            self._kinds += ["long"] * rng.randint(1, 4)
            rng.shuffle(self._kinds)

    def new_id(self) -> str:
        return str(uuid.UUID(int=self._rng.getrandbits(128), version=4))

    async def declare(self) -> None:
        rng = self._rng
        await self._client.call("DeclareQueues", queues={q: rng.choice(LIMITS) for q in QUEUES})
        if self.scheduled:
            schedule = {
                "id": SCHEDULE,
                "every_seconds": rng.choice((3, 7)),
                "job": NewJob(name="common", queue="a", payload=b"{}"),
                "no_overlap": rng.random() < 0.5,
            }
            await self._client.call("DeclareSchedules", schedules=[schedule])

    async def enqueue_some(self) -> None:
        if self._often("workflows"):
            await self._enqueue_workflow()
            return
        jobs: list[NewJob] = []
        for _ in range(self._rng.choice((1, 1, 2, 2, 3, 7))):
            jobs.append(self._job([*self.job_ids[-4:], *(job.id for job in jobs)]))
            if self._often("unique keys"):
                jobs[-1].unique_key = "u"
                jobs[-1].unique_while = self._rng.choice(UniqueWhile.values())
        if self._rng.random() < 0.1:
            jobs.append(NewJob(id=self.new_id(), name=UNKNOWN, queue="a", payload=b"{}"))
        self.job_ids += [job.id for job in jobs if job.name != UNKNOWN]
        await self._client.call("Enqueue", jobs=jobs)
        if self._rng.random() < 0.3:
            await self._client.call("WaitJob", id=jobs[0].id, wait_seconds=LEASE)

    async def flood(self, calls: list[asyncio.Task[None]]) -> None:
        """Perhaps once, many callers enqueue at the same moment."""
        while not self._world.strikes("flood of enqueues"):
            await asyncio.sleep(1)
        calls += [self._world.watch(self.enqueue_some()) for _ in range(5)]

    async def probe(self, jobs: int) -> list[str]:
        """Enqueue jobs that hold their slots."""
        payload = b'{"kind": "probe"}'
        probes = [
            NewJob(id=self.new_id(), name="common", queue="b", payload=payload) for _ in range(jobs)
        ]
        await self._client.call("Enqueue", jobs=probes)
        return [job.id for job in probes]

    async def offer_a_choice(self) -> None:
        """Enqueue jobs in both queues that give their slot back at once."""
        jobs = [
            NewJob(id=self.new_id(), name="common", queue=q, payload=UNDECODABLE) for q in "abb"
        ]
        await self._client.call("Enqueue", jobs=jobs)

    async def _enqueue_workflow(self) -> None:
        steps: list[NewJob] = []
        for _ in range(self._rng.randint(2, 4)):
            steps.append(self._job([step.id for step in steps], has_parents=True))
        self.job_ids += [step.id for step in steps]
        self.workflow_ids.append(workflow_id := self.new_id())
        await self._client.call(
            "EnqueueWorkflow", id=workflow_id, name="flow", steps=steps, complete=True
        )
        if self._rng.random() < 0.15:
            # A job outside the workflow that will fail, and so keep all of it from the purge.
            job = self._job([step.id for step in steps], has_parents=True)
            job.payload = UNDECODABLE
            self.job_ids.append(job.id)
            await self._client.call("Enqueue", jobs=[job])

    def _job(self, earlier: list[str], has_parents: bool = False) -> NewJob:
        rng = self._rng
        name = rng.choice(("common", "common", "novel"))
        job = NewJob(id=self.new_id(), name=name, queue=rng.choice(QUEUES), payload=b"{}")
        if self._often("keys") or self._often("keys"):
            job.key = rng.choice("xxy")
        if self._often("delays"):
            job.delay_seconds = rng.uniform(0, LEASE / 2)
        if self._often("priorities"):
            job.priority = rng.choice((-1, 1))
        if rng.random() < 0.3:
            job.retry.attempts = rng.choice((1, 1, 2, 3))
            job.retry.backoff_seconds, job.retry.max_backoff_seconds = 1, 1.25
        if earlier and (has_parents or self._often("parents")):
            for parent in rng.sample(earlier, min(len(earlier), rng.randint(1, 2))):
                rng.choice((job.after, job.after, job.after_end)).append(parent)
        if self._kinds:
            job.name, job.payload = "common", json.dumps({"kind": self._kinds.pop()}).encode()
        elif (odd := rng.random()) < 0.03:
            job.payload = UNDECODABLE
        elif odd < 0.04:
            job.payload, job.timeout_seconds = b'{"kind": "stubborn"}', 1
        elif self._world.has_durables and odd < 0.5:
            job.payload = msgspec.json.encode({"plan": plans.draw(rng, job.queue, job.key)})
        return job

    def _often(self, feature: str) -> bool:
        return feature in self._uses and self._rng.random() < 0.4
