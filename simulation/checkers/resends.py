"""An operator's request acts once, and all its copies get the same answer."""

import asyncio
from collections import defaultdict

from google.protobuf.message import Message

from simulation.checkers.base import Checker, Knowledge, require
from simulation.events import Commit, Heard, Rewound, Said


class Resends(Checker):
    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._serving: dict[object, str] = {}
        """The request of each handler's task. A commit is told from the task that made it."""
        self._touched: defaultdict[str, set[str]] = defaultdict(set)
        self._answers: dict[str, Message] = {}

    def see(self, event: object) -> None:
        match event:
            case Rewound():
                self._serving.clear()
            case Heard(request_id=request) if request:
                self._serving[asyncio.current_task()] = request
            case Commit(audits=[action, *_], moves=moves):
                if request := self._serving.get(asyncio.current_task(), ""):
                    jobs = {job.id for move in moves if (job := move.after or move.before)}
                    self._acted(request, action, jobs or {action})
            case Said(response=response, request_id=request) if request:
                same = self._answers.setdefault(request, response) == response
                require(same, f"request {request} got two different answers")

    def _acted(self, request: str, action: str, touched: set[str]) -> None:
        require(request not in self._answers, f"request {request} did {action} after its answer")
        require(self._touched[request].isdisjoint(touched), f"request {request} did {action} twice")
        self._touched[request] |= touched
