"""A lease goes to a worker that can run it, and expires only through that worker's fault."""

from simulation.checkers.base import Checker, Knowledge, host_of, require, token_of
from simulation.events import Commit, Exited, Outage
from simulation.system.handlers import TIMEOUTS
from simulation.world import LEASE
from wakeline_broker.contract import Job, Reason


class Leases(Checker):
    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._outages: dict[str, list[float]] = {}
        self._gone: set[str] = set()

    def see(self, event: object) -> None:
        match event:
            case Outage(broker, until):
                self._outages.setdefault(broker, []).append(until)
            case Exited(worker):
                self._gone.add(worker)
            case Commit(broker, moves):
                for before, after, transition in moves:
                    if after and after.expires_at:
                        self._lasts(after, after.expires_at)
                    if before and after and transition:
                        if transition.reason is Reason.CLAIMED:
                            self._claimed(before, after, transition.time)
                        elif transition.reason is Reason.EXPIRED:
                            self._expired(broker, before, transition.time)

    def _claimed(self, before: Job, job: Job, now: float) -> None:
        hello = self._known.hellos[job.worker_id]
        declared = any(each.name == job.name for each in hello.jobs)
        listed = not hello.queues or job.queue in hello.queues
        require(declared and listed, f"{job.worker_id} did not ask for job {job.seq}")
        assert before.due_at is not None
        require(before.due_at <= now, f"job {job.seq} started before it was due")
        asked = self._known.asked.get(job.id)
        timeout = (asked and asked.timeout_seconds) or TIMEOUTS[job.name]
        stamped = (job.expires_at, job.timeout_at) == (now + LEASE, timeout and now + timeout)
        require(stamped, f"job {job.seq} has the wrong lease or timeout")

    def _lasts(self, job: Job, expires_at: float) -> None:
        latest = min(self._world.now() + self._world.skew, job.timeout_at or expires_at) + LEASE
        require(expires_at <= latest + 1e-3, f"lease {token_of(job)} was renewed for too long")

    def _expired(self, broker: str, job: Job, now: float) -> None:
        world, token = self._world, token_of(job)
        assert job.expires_at is not None
        renewed_at = job.expires_at - LEASE - world.skew
        excused = world.quiet_since(host_of(job.worker_id)) >= renewed_at - 1
        require(excused or job.worker_id in self._gone, f"the healthy lease {token} expired")
        # `now` is when the sweep began, by the broker's clock. The sweep's query may be slow, but
        # a query that takes a third of a lease counts as an outage itself.
        earliest, latest = now - world.skew, now + world.skew + LEASE / 3
        hasty = any(latest - LEASE < until < earliest for until in self._outages[broker])
        require(not hasty, f"{broker} swept lease {token} within a lease of an outage")
