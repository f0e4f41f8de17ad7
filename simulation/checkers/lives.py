"""Each job's life is lawful: its moves are in the feed and the audit log, and it is kept."""

from simulation.checkers.base import Checker, require
from simulation.checkers.revivals import is_stranded_step
from simulation.events import Commit
from wakeline_broker.contract import TERMINAL, Job, Reason, State, Transition


class Lives(Checker):
    def see(self, event: object) -> None:
        if not isinstance(event, Commit):
            return
        told = [move.transition for move in event.moves if move.transition]
        require(len(told) == len(event.transitions), "the feed has a transition that no job made")
        for before, after, transition in event.moves:
            if after is None:
                assert before
                self._removed(before, audited=bool(event.audits))
                continue
            moved = before is None or (before.state, before.attempt) != (after.state, after.attempt)
            said = transition and (transition.state, transition.attempt)
            right = said == (after.state, after.attempt) if moved else said is None
            require(right, f"job {after.seq} became {after.state}, but the feed says {said}")
            if before and transition:
                self._moved(before, after, transition)
            if before and _by_operator(before, after, transition):
                require(event.audits, f"job {after.seq} was acted on without an audit record")
        for was, queue in event.queues:
            if was and (was.override, was.paused_until) != (queue.override, queue.paused_until):
                require(event.audits, f"queue {queue.name} was acted on without an audit record")

    def _moved(self, before: Job, after: Job, transition: Transition) -> None:
        reason, job = transition.reason, f"job {after.seq}"
        require(after.attempt == before.attempt + (reason is Reason.CLAIMED), f"{job}: bad attempt")
        require(before.state is not State.SUCCEEDED, f"{job} had succeeded")
        require((before.state in TERMINAL) == (reason is Reason.REQUEUED), f"{job}: bad requeue")
        if before.cancel_requested:
            require(after.state in TERMINAL, f"{job} was cancelled, but will run again")

    def _removed(self, job: Job, audited: bool) -> None:
        require(job.ended_at is not None, f"job {job.seq} was removed while {job.state}")
        assert job.ended_at is not None
        kept: float | None = getattr(self._known.retention, job.state)
        age = self._world.now() + self._world.skew - job.ended_at
        require(audited or (kept is not None and age >= kept), f"job {job.seq} was purged early")


def _by_operator(before: Job, after: Job, transition: Transition | None) -> bool:
    if after.origin and after.origin.owner_id:
        return False  # It may follow its owner, as the checker of subjobs holds.
    if transition is None:
        return after.cancel_requested != before.cancel_requested
    if transition.reason is Reason.REQUEUED and is_stranded_step(before):
        return False  # It may follow its parent, as the checker of revivals holds.
    acted = transition.reason in (Reason.CANCELLED, Reason.REQUEUED)
    return acted and before.state is not State.LEASED
