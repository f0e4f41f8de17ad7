"""An operator's action on a job takes effect if it is acknowledged, and is refused for a reason."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

from simulation.checkers.base import Checker, Knowledge, require
from simulation.events import Commit, Heard, Said
from wakeline.v1 import admin_pb2 as pb
from wakeline.v1.job_pb2 import CancelJobRequest
from wakeline_broker.contract import TERMINAL, Job, State

_REQUEUEABLE = TERMINAL - {State.SUCCEEDED}
Bulk = pb.CancelJobsRequest | pb.RequeueJobsRequest | pb.DeleteJobsRequest
Life = list[Job | None]


class Actions(Checker):
    follows_store = ("_lives",)

    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._lives: defaultdict[str, list[Job | None]] = defaultdict(lambda: [None])
        self._asked: dict[str, tuple[Bulk | CancelJobRequest, dict[str, int]]] = {}
        """For each request, how far each of its jobs' lives had come when it first arrived."""

    def see(self, event: object) -> None:
        match event:
            case Commit(moves=moves):
                for before, after, _ in moves:
                    if job := after or before:
                        self._lives[job.id].append(after)
            case Heard(_, request, request_id) if isinstance(request, Bulk | CancelJobRequest):
                starts = {id: len(self._lives[id]) - 1 for id in self._selected(request)}
                self._asked.setdefault(request_id, (request, starts))
            case Said(_, response, request_id) if request_id in self._asked:
                asked, starts = self._asked[request_id]
                lives = {id: self._lives[id][start:] for id, start in starts.items()}
                self._answered(asked, getattr(response, "outcome", pb.BatchOutcome()), lives)

    def _selected(self, request: Bulk | CancelJobRequest) -> Sequence[str]:
        if isinstance(request, CancelJobRequest):
            return [request.id]
        queue = request.selection.filter.queue
        in_queue = [job.id for job in self._mirror.jobs.values() if job.queue == queue]
        return request.selection.ids.ids or in_queue

    def _answered(
        self, request: Bulk | CancelJobRequest, outcome: pb.BatchOutcome, lives: dict[str, Life]
    ) -> None:
        action = type(request).__name__.removesuffix("Request")
        if isinstance(request, CancelJobRequest) or not request.selection.ids.ids:
            # These do not say which jobs they changed, but may leave none that they could change.
            for id, life in () if outcome.next_cursor else lives.items():
                require(self._out_of_reach(request, id, life), f"{action} passed over job {id}")
            return
        require(outcome.changed + outcome.skipped == len(lives), f"{action} left a job unanswered")
        for id, life in lives.items():
            if id in outcome.refusals:
                right = self._out_of_reach(request, id, life)
                require(right, f"{action} was wrongly refused for job {id}")
            else:
                require(_changed(request, life), f"{action} was wrongly acknowledged for job {id}")

    def _out_of_reach(self, request: object, job_id: str, life: Life) -> bool:
        """Whether, at some moment of the call, the action had nothing to do for the job."""
        match request:
            case pb.RequeueJobsRequest():
                return not all(_is(job, _REQUEUEABLE) for job in life)
            case pb.DeleteJobsRequest():
                return job_id in self._known.linked or not all(_is(job, TERMINAL) for job in life)
        return any(not job or job.state in TERMINAL or job.cancel_requested for job in life)


def _changed(request: Bulk, life: Life) -> bool:
    match request:
        case pb.CancelJobsRequest():
            return any(not _cancelled(a) and _cancelled(b) for a, b in pairwise(life))
        case pb.RequeueJobsRequest():
            return any(
                _is(a, _REQUEUEABLE) and b and not _is(b, TERMINAL) for a, b in pairwise(life)
            )
    return None in life[1:]


def _cancelled(job: Job | None) -> bool:
    return job is not None and (job.state is State.CANCELLED or job.cancel_requested)


def _is(job: Job | None, states: Collection[State]) -> bool:
    return job is not None and job.state in states
