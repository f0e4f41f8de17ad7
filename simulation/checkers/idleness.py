"""A worker with room waits one poll interval at most for a job that it could start.

Suspects bend that in three ways. One may wait for an empty worker. A worker takes nothing else
while it runs one alone, for up to twice as long as that job last lasted. And a worker may be
emptied for one, and then wait a lease for it.
"""

import asyncio
from collections.abc import Sequence

from simulation.checkers.base import Knowledge
from simulation.checkers.suspicions import is_suspect, leases_of
from simulation.system.workers import WorkerHost
from simulation.world import LEASE, POLL
from wakeline_broker.contract import Job, State

_SAMPLE_SECONDS = 0.25


async def watch(known: Knowledge, workers: Sequence[WorkerHost]) -> None:
    world, mirror = known.world, known.mirror
    # One in burst mode leaves as soon as it finds nothing.
    busy_at = {worker: world.now() for worker in workers if not worker.options.burst}
    held_at, kept_at = dict(busy_at), dict(busy_at)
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
            held = leases_of(worker.process.id, mirror.jobs) if worker.process else []
            if held:
                held_at[worker] = now
            if _kept_free(known, worker, held, empty_for=now - held_at[worker]):
                kept_at[worker] = now
            for job in waiting:
                excused_at = (held_at if is_suspect(job) else kept_at)[worker]
                idle_since = max(busy_at[worker], excused_at, world.quiet_since(worker.name) + POLL)
                if is_suspect(job):
                    # One that a limit held back is tried again after a third of a lease.
                    free_since = max(known.startable.since[job.seq], served_at.get(job.queue, 0))
                    idle_since = max(idle_since, free_since + LEASE / 3)
                if now > idle_since + patience and _takes(worker, job):
                    world.fail(f"idleness: {worker.name} has room, but job {job.seq} waits")


def _kept_free(known: Knowledge, worker: WorkerHost, held: list[Job], empty_for: float) -> bool:
    """A job can be due to run alone from its third expiry."""
    now = known.world.now() - known.world.skew
    for job in held:
        if job.expiries >= 3 and now < (job.started_at or 0) + 2 * known.suspicions.of(job).lasted:
            return True
    return empty_for < LEASE and any(
        job.state is State.SCHEDULED and job.expiries >= 3 and _takes(worker, job)
        for job in known.mirror.jobs.values()
    )


def _takes(worker: WorkerHost, job: Job) -> bool:
    queues = worker.options.queues
    return job.name in worker.app.registry.jobs and (not queues or job.queue in queues)
