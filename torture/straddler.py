"""A worker that holds jobs across a rewind, claims them again, and then reports on the old leases.

The SDK's workers seldom get that far, since a heartbeat tends to tell them first. This one speaks
the protocol directly and sends none.
"""

import contextlib
import uuid
from collections.abc import Callable
from itertools import cycle

import grpc

from harness import eventually
from harness.protocol import RawClient, RawWorker
from torture import journal
from torture.deployment import Deployment
from wakeline.v1.worker_pb2 import OUTCOME_KIND_SUCCEEDED, Outcome

_NAME = "straddling"
_JOBS = 10


class Straddler:
    def __init__(self, deployment: Deployment) -> None:
        self._folder = deployment.folder
        self._addresses = cycle(link.address for link in deployment.broker_links)
        self._id = f"straddler-{uuid.uuid4()}"
        self._attempts = journal.Journal(self._folder, "attempts")
        self._stale: list[Outcome] = []
        self._jobs = deployment.enqueue(_NAME, [{}] * _JOBS)

    def hold(self) -> None:
        """Call this once the copy has fallen behind."""
        self._until(self._hold, "the straddler's leases")

    def finish(self) -> None:
        """Call this after the rewind."""
        self._until(self._finish, "the straddler's jobs to end")

    def _hold(self, client: RawClient) -> bool:
        self._stale = self._claim(client)
        return bool(self._stale)

    def _finish(self, client: RawClient) -> bool:
        if fresh := self._claim(client):
            self._worker(client).report(*self._stale)
            self._worker(client).report(*fresh)
        return all(client.job(job).ended_at for job in self._jobs)

    def _claim(self, client: RawClient) -> list[Outcome]:
        outcomes = []
        for lease in self._worker(client).claim_now(_JOBS):
            began = journal.now()
            self._attempts.add(lease.job_id, lease.attempt, "succeeded", began)
            output = f'"{lease.job_id} {lease.attempt} {began}"'.encode()
            outcomes.append(Outcome(token=lease.token, kind=OUTCOME_KIND_SUCCEEDED, output=output))
        return outcomes

    def _worker(self, client: RawClient) -> RawWorker:
        return RawWorker(client, _NAME, worker_id=self._id)

    def _until(self, step: Callable[[RawClient], bool], what: str) -> None:
        def attempt() -> bool:
            client = RawClient(next(self._addresses))
            with contextlib.closing(client), contextlib.suppress(grpc.RpcError, EOFError):
                return step(client)
            return False

        eventually(attempt, what)
