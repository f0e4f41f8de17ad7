"""Once the faults stop, everything that was begun comes to its end."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from simulation.checkers.base import Knowledge
from simulation.deployment import Deployment
from simulation.system.mirror import at_once
from simulation.workload import UNKNOWN
from simulation.world import EPOCH, LEASE, POLL
from wakeline_broker.contract import TERMINAL, State

# Enough for three jobs that kill their workers to be found, one after another.
_PATIENCE = 90 * LEASE
# Enough to purge every job of a run, four at a time.
_PURGE_SECONDS = 5


class Progress:
    def __init__(self, known: Knowledge, deployment: Deployment) -> None:
        self._known = known
        self._world = known.world
        self._mirror = known.mirror
        self._deployment = deployment

    async def calls_are_answered(self, calls: Sequence[asyncio.Task[None]]) -> None:
        _, unanswered = await asyncio.wait(calls, timeout=_PATIENCE)
        if unanswered:
            self._world.fail("progress: a call was never answered")

    async def everything_ends(self, wind_down: Callable[[], Awaitable[None]]) -> None:
        world = self._world
        deadline = world.now() + _PATIENCE
        await wind_down()
        while (unfinished := self._unfinished()) or world.now() < world.quiet_since() + 1:
            if world.now() > deadline:
                world.fail(f"progress: {unfinished}")
            self._check_sweeps()
            await asyncio.sleep(1)
            await wind_down()  # Again, since a doubled request may have come late.
        stored = Counter((job.queue, job.name, job.state) for job in self._mirror.jobs.values())
        counts = at_once(self._mirror.store.counts())
        if stored != {(each.queue, each.name, each.state): each.jobs for each in counts}:
            world.fail(f"progress: the counts are {counts}, but the jobs are {stored}")

    async def every_slot_fills(self, probe: Callable[[int], Awaitable[list[str]]]) -> None:
        world, hosts = self._world, self._deployment.workers
        await probe(sum(host.options.concurrency for host in hosts))
        # A worker may yet be starting, giving up on a silent link, or running an abandoned handler.
        deadline = world.now() + 4 * LEASE
        while idle := [
            h.name for h in hosts if not h.process or h.process.probes < h.process.slots
        ]:
            if world.now() > deadline:
                world.fail(f"progress: {idle} have free slots while jobs are due")
            await asyncio.sleep(0.25)

    def purges_keep_up(self) -> None:
        """A broker purges every five polls. When it has to spare a job, it may come back later."""
        world, known = self._world, self._known
        quiet_since = world.quiet_since("")
        # Between batches it rests for as long as the last one took, which a fault can stretch.
        rest = max(5 * POLL, quiet_since - EPOCH)
        for job in self._mirror.jobs.values():
            if job.ended_at is None or job.id in known.linked:
                continue
            if (kept := getattr(known.retention, job.state)) is not None:
                due = max(job.ended_at + kept + world.skew, quiet_since)
                if world.now() > due + rest + _PURGE_SECONDS:
                    world.fail(f"progress: job {job.seq} is kept past its retention")

    def _unfinished(self) -> str:
        mirror = self._mirror
        for job in mirror.jobs.values():
            if job.state not in TERMINAL and job.name != UNKNOWN:
                return f"job {job.seq} is still {job.state}"
        for observer in mirror.observers.values():
            if mirror.ordinal(observer.position) < len(mirror.feed):
                return f"observer {observer.id} is still at {observer.position}"
            if at_once(mirror.store.dead_deliveries(observer.id, 0, 1, only_replaying=True)):
                return f"observer {observer.id} has yet to replay a delivery"
        return ""

    def _check_sweeps(self) -> None:
        """A broker waits one lease after an outage or a jump, then sweeps each tenth of one."""
        world = self._world
        for job in self._mirror.jobs.values():
            if job.state is State.LEASED and job.expires_at is not None:
                outage = max(world.quiet_since(""), world.jumped_at)
                due = max(job.expires_at + world.skew, outage + LEASE + POLL)
                if world.now() > due + LEASE / 5:
                    world.fail(f"progress: the lease of job {job.seq} is not swept")
