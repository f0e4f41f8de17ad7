"""A child waits for its parents, and they are kept for it."""

from simulation.checkers.base import Checker, Knowledge, require
from simulation.events import Commit
from wakeline_broker.contract import TERMINAL, Job, Reason, State

_BAD = TERMINAL - {State.SUCCEEDED}


class Dependencies(Checker):
    follows_store = ("_waits", "_deleted")

    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._waits: dict[int, dict[int, set[State]]] = {}
        """For each child, the states that each parent has had since it began to wait."""
        self._deleted: dict[int, State] = {}
        """How each job that is gone had ended. For its children, it stays so."""

    def see(self, event: object) -> None:
        if not isinstance(event, Commit):
            return
        jobs = self._mirror.jobs
        for before, after, transition in event.moves:
            seq = after.seq if after else before.seq if before else 0
            for parents in self._waits.values():
                if after and seq in parents:
                    parents[seq].add(after.state)
            if after is None:
                assert before
                self._deleted[seq] = before.state
                self._removed(seq, by_retention=not event.audits)
            elif transition and after.state is State.AWAITING_PARENT:
                self._began(after, transition.reason)
            elif transition and transition.reason in (Reason.RELEASED, Reason.PARENT_FAILED):
                self._resolved(after, transition.reason)
            elif transition and transition.reason in (Reason.ENQUEUED, Reason.REQUEUED):
                require(not self._asked_for(after), f"job {seq} does not wait for its parents")
        self._waits = {seq: waits for seq, waits in self._waits.items() if seq in jobs}

    def _asked_for(self, job: Job) -> dict[str, bool]:
        """For each parent, whether it must succeed."""
        asked = self._known.asked.get(job.id)
        if not asked:
            return {}
        return dict.fromkeys(asked.after_end, False) | dict.fromkeys(asked.after, True)

    def _began(self, child: Job, reason: Reason) -> None:
        jobs, edges = self._mirror.jobs, self._mirror.edges(child.seq)
        self._waits[child.seq] = {
            p: {jobs[p].state if p in jobs else self._deleted[p]} for p in edges
        }
        if reason is not Reason.ENQUEUED:
            return
        require(all(parent in jobs for parent in edges), f"job {child.seq} was born an orphan")
        stored = {jobs[parent].id: must_succeed for parent, must_succeed in edges.items()}
        for parent, must_succeed in self._asked_for(child).items():
            # The holder of a unique key stands in for a parent that met it.
            if not self._known.asked[parent].unique_key:
                right = parent in stored and stored[parent] >= must_succeed
                require(right, f"job {child.seq} has the wrong edge to {parent}")

    def _resolved(self, child: Job, reason: Reason) -> None:
        seen, edges = self._waits[child.seq], self._mirror.edges(child.seq)
        if reason is Reason.PARENT_FAILED:
            failed = any(must and seen[parent] & _BAD for parent, must in edges.items())
            require(failed, f"job {child.seq} was cancelled, though no parent failed")
            return
        for parent, must_succeed in edges.items():
            enough = {State.SUCCEEDED} if must_succeed else TERMINAL
            require(seen[parent] & enough, f"job {child.seq} was released before job {parent}")

    def _removed(self, parent: int, by_retention: bool) -> None:
        """Retention spares the parents of a child that may be requeued, too."""
        over = {State.SUCCEEDED} if by_retention else TERMINAL
        for seq, parents in self._waits.items():
            child = self._mirror.jobs.get(seq)
            needed = child and parent in parents and child.state not in over
            require(not needed, f"job {parent} was removed while job {seq} needs it")
