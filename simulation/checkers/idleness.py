"""A worker with room waits one poll interval at most for a job that it could start."""

import asyncio
from collections.abc import Sequence

from simulation.checkers.base import Knowledge
from simulation.system.workers import WorkerHost
from simulation.world import POLL
from wakeline_broker.contract import Job, State

_SAMPLE_SECONDS = 0.25


async def watch(known: Knowledge, workers: Sequence[WorkerHost]) -> None:
    world, mirror = known.world, known.mirror
    # One in burst mode leaves as soon as it finds nothing.
    busy_at = {worker: world.now() for worker in workers if not worker.options.burst}
    served_at: dict[str, float] = {}
    seen = 0
    while True:
        await asyncio.sleep(_SAMPLE_SECONDS)
        now = world.now()
        world.measure_skew()
        patience = POLL + 2 * world.skew + 3 * _SAMPLE_SECONDS
        served_at |= {each.queue: now for each in mirror.feed[seen:] if each.state is State.LEASED}
        seen = len(mirror.feed)
        waiting = [
            job
            for seq, since in known.startable.since.items()
            if now > max(since, served_at.get((job := mirror.jobs[seq]).queue, 0)) + patience
        ]
        for worker in busy_at:
            if not (worker.process and worker.process.has_room):
                busy_at[worker] = now
            for job in waiting:
                idle_since = max(busy_at[worker], world.quiet_since(worker.name) + POLL)
                if now > idle_since + patience and _takes(worker, job):
                    world.fail(f"idleness: {worker.name} has room, but job {job.seq} waits")


def _takes(worker: WorkerHost, job: Job) -> bool:
    queues = worker.options.queues
    return job.name in worker.app.registry.jobs and (not queues or job.queue in queues)
