"""The default publisher, which makes a job of each envelope."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeAlias

from wakeline.client.enqueueing.dependencies import check_job_size
from wakeline.limits import check_label
from wakeline.outbox.jobs.envelopes import to_job
from wakeline.outbox.protocols import Publisher
from wakeline.records.envelope import Envelope
from wakeline.transport.batching import split
from wakeline.transport.connection import Connected
from wakeline.v1.job_pb2 import EnqueueRequest, EnqueueResponse, NewJob

Enqueue: TypeAlias = Callable[[EnqueueRequest], Awaitable[EnqueueResponse]]


class WakelinePublisher(Publisher):
    """Enqueues through an app's broker, into `queue` unless a header names another.

    The envelope's type names the job. Its id is the job's, so publishing again adds nothing.
    """

    def __init__(self, app: Connected | Enqueue, *, queue: str = "default") -> None:
        self._app = app
        self._queue = check_label("queue", queue)

    async def publish(self, envelopes: Sequence[Envelope]) -> Mapping[str, str]:
        refused: dict[str, str] = {}
        jobs: list[tuple[str, NewJob, int]] = []
        for envelope in envelopes:
            try:
                job = to_job(envelope, self._queue)
                check_job_size(size := job.ByteSize())
            except ValueError as error:
                refused[envelope.id] = str(error)
            else:
                jobs.append((envelope.id, job, size))
        for batch in split(jobs, lambda item: item[2]):
            response = await self._enqueue(EnqueueRequest(jobs=[job for _, job, _ in batch]))
            refused |= {batch[item.index][0]: item.refusal.message for item in response.refused}
        return refused

    async def _enqueue(self, request: EnqueueRequest) -> EnqueueResponse:
        if callable(self._app):
            return await self._app(request)
        rpc = self._app.connection.rpc(lambda stubs: stubs.jobs.Enqueue, request, patience=0)
        return await rpc.aresult()
