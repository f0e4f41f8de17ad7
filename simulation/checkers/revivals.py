"""A step comes back by itself only if a parent's failure cancelled it, and none is in its way."""

from simulation.checkers.base import Checker, require
from simulation.events import Commit
from wakeline_broker.contract import TERMINAL, Job, Reason, State

_BAD = TERMINAL - {State.SUCCEEDED}


def is_stranded_step(job: Job) -> bool:
    cancelled = job.state is State.CANCELLED and job.failure and job.failure.type == "ParentFailed"
    return bool(cancelled and job.origin and job.origin.workflow_id)


class Revivals(Checker):
    def see(self, event: object) -> None:
        if not isinstance(event, Commit) or event.audits:
            return
        jobs = self._mirror.jobs
        for _, step, transition in event.moves:
            if step and transition and transition.reason is Reason.REQUEUED:
                for parent, must_succeed in self._mirror.edges(step.seq).items():
                    blocks = must_succeed and parent in jobs and jobs[parent].state in _BAD
                    require(not blocks, f"job {step.seq} came back, though job {parent} is failed")
