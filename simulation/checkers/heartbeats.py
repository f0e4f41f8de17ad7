"""The answer to a heartbeat was true at some moment after the heartbeat arrived."""

from collections import defaultdict, deque

from simulation.checkers.base import Checker, Knowledge, require, token_of
from simulation.events import Heard, Rewound, Said
from wakeline.v1 import worker_pb2 as pb
from wakeline_broker.contract import Job, State


class Heartbeats(Checker):
    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._asked: defaultdict[int, deque[tuple[pb.HeartbeatRequest, list[Job | None]]]]
        self._asked = defaultdict(deque)
        self._spanning: dict[int, int] = {}
        """How many of each call's heartbeats were under way at a rewind."""

    def see(self, event: object) -> None:
        match event:
            case Heard(call, pb.HeartbeatRequest(beats=[_, *_]) as request):
                self._asked[call].append((request, self._held(request)))
            case Rewound():
                self._spanning = {call: len(asked) for call, asked in self._asked.items()}
            case Said(call, pb.HeartbeatResponse(statuses=[_, *_])) if self._spanning.get(call):
                self._spanning[call] -= 1
                self._asked[call].popleft()
            case Said(call, pb.HeartbeatResponse(statuses=statuses)) if statuses:
                request, before = self._asked[call].popleft()
                answers = zip(request.beats, statuses, before, self._held(request), strict=True)
                for beat, status, was, still in answers:
                    if status == pb.LEASE_STATUS_LOST:
                        require(not still, f"lease {beat.token} is held, but was answered as lost")
                        continue
                    require(was, f"stale lease {beat.token} was renewed")
                    told = status == pb.LEASE_STATUS_CANCEL or not (was and was.cancel_requested)
                    require(told, f"lease {beat.token} was not told of its cancel")

    def _held(self, request: pb.HeartbeatRequest) -> list[Job | None]:
        """For each beat, the job if its worker holds that lease now."""
        held = {
            token_of(job): job
            for job in self._mirror.jobs.values()
            if job.state is State.LEASED and job.worker_id == request.worker_id
        }
        return [held.get(beat.token) for beat in request.beats]
