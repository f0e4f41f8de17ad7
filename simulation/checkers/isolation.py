"""A job that kills its worker is found and dead-lettered, and takes no other job with it."""

from simulation.checkers.base import Checker, Knowledge, host_of, require
from simulation.checkers.suspicions import is_suspect, leases_of
from simulation.events import Commit
from simulation.world import LEASE, POLL
from wakeline_broker.contract import Job, Reason, State

# Two expiries make a suspect, two halvings leave one of four slots, a fifth corners it, and two
# more end it. One that dies later than before may need a few more, to be given long enough alone.
_MOST_EXPIRIES = 10


class Isolation(Checker):
    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._in_calm: dict[int, int] = {}
        """Each job's expiries in a row, from when the faults stopped."""

    def see(self, event: object) -> None:
        for before, after, transition in event.moves if isinstance(event, Commit) else ():
            if before and after and transition:
                if transition.reason is Reason.EXPIRED:
                    self._expired(after)
                elif transition.reason is Reason.CLAIMED:
                    self._claimed(after, transition.time)

    def _expired(self, job: Job) -> None:
        if job.state is State.DEAD_LETTERED:
            solitary = self._known.suspicions.of(job).solitary
            require(
                solitary >= 2, f"job {job.seq} is dead-lettered after {solitary} expiries alone"
            )
        if self._world.is_calm:
            count = self._in_calm[job.seq] = min(self._in_calm.get(job.seq, 0) + 1, job.expiries)
            require(count <= _MOST_EXPIRIES, f"job {job.seq} goes on killing its workers")

    def _claimed(self, job: Job, now: float) -> None:
        """After a fault, a worker may have a stream on two brokers, which do not confer."""
        world, suspicions = self._world, self._known.suspicions
        if world.now() < world.quiet_since(host_of(job.worker_id)) + POLL:
            return
        held = leases_of(job.worker_id, self._mirror.jobs)
        for each in held if len(held) > 1 else ():
            assert each.started_at is not None
            if suspicions.of(each).cornered:
                over = now > each.started_at + suspicions.of(each).lasted + LEASE / 2
                require(over, f"job {each.seq} must run alone, but {job.worker_id} holds others")
        if is_suspect(job):
            halved = sum(map(is_suspect, held)) <= max(1, suspicions.of(job).died_among // 2)
            require(halved, f"job {job.seq} runs with too many suspects")
