"""Follows one job, from any process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any, Generic, Protocol, TypeVar

from wakeline.client.jobs.endings import JobCancelled, JobFailed
from wakeline.client.jobs.parents import Parent, all_parents
from wakeline.client.jobs.waiting import await_end, wait_for_end
from wakeline.codec import decode_plain
from wakeline.errors import JobNotFound, check_not_withheld
from wakeline.records.jobs import JobStatus, Transition
from wakeline.transport.connection import Connected, Rpc
from wakeline.transport.paging import Listing
from wakeline.v1 import job_pb2, types_pb2

T = TypeVar("T", covariant=True)


class Client(Connected, Protocol):
    """What the calls to a broker need of an app."""

    def handle(self, job_id: str) -> Handle[Any]: ...


class Handle(Generic[T]):
    """A job's id, and the way to its status and its result.

    `duplicate` says that the enqueue found the job there already, and created nothing.
    """

    __slots__ = ("_app", "_decode", "duplicate", "id")
    _expected = False

    def __init__(self, app: Client, job_id: str, decode: Callable[[bytes, str, str], T]) -> None:
        self.id = job_id
        self.duplicate = False
        self._app = app
        self._decode = decode

    def __repr__(self) -> str:
        return f"Handle({self.id!r})"

    def result(self, timeout: float | timedelta | None = None) -> T:
        """Waits for the job's output, across restarts of the broker.

        Raises JobFailed, JobCancelled, JobNotFound or ResultTimeout.
        """
        return self._output(wait_for_end(self._app.connection, self.id, timeout, self._expected))

    async def aresult(self, timeout: float | timedelta | None = None) -> T:
        return self._output(await await_end(self._app.connection, self.id, timeout, self._expected))

    def status(self) -> JobStatus:
        """Describes the job, with its timeline and the reason why it waits."""
        return self._status(self._get_job().result())

    async def astatus(self) -> JobStatus:
        return self._status(await self._get_job().aresult())

    def cancel(self) -> JobStatus:
        """Cancels a waiting job, or asks a running one to stop. An ended job stays as it is."""
        return JobStatus.from_proto(self._cancel_job().result().job)

    async def acancel(self) -> JobStatus:
        return JobStatus.from_proto((await self._cancel_job().aresult()).job)

    def payload(self) -> Any:
        """The arguments as plain values, bytes for other content, or None once it is purged."""
        try:
            return _plain(self._get_payload().result().payload)
        except JobNotFound:
            return None

    async def apayload(self) -> Any:
        try:
            return _plain((await self._get_payload().aresult()).payload)
        except JobNotFound:
            return None

    def parents(self) -> Listing[Parent[Any]]:
        """Lists the jobs that it waits for, with their outputs as plain JSON values."""
        return all_parents(self._app, self.id)

    def _get_job(self) -> Rpc[job_pb2.GetJobResponse]:
        request = job_pb2.GetJobRequest(id=self.id)
        return self._app.connection.rpc(lambda s: s.jobs.GetJob, request, not_found=JobNotFound)

    def _cancel_job(self) -> Rpc[job_pb2.CancelJobResponse]:
        request = job_pb2.CancelJobRequest(id=self.id)
        return self._app.connection.rpc(
            lambda s: s.jobs.CancelJob, request, not_found=JobNotFound, action=True
        )

    def _get_payload(self) -> Rpc[job_pb2.GetPayloadResponse]:
        request = job_pb2.GetPayloadRequest(id=self.id)
        return self._app.connection.rpc(lambda s: s.jobs.GetPayload, request, not_found=JobNotFound)

    def _status(self, response: job_pb2.GetJobResponse) -> JobStatus:
        return replace(
            JobStatus.from_proto(response.job),
            waiting_for=response.waiting_for or None,
            timeline=tuple(Transition.from_proto(item, self._app) for item in response.timeline),
            history_off=response.history_off,
        )

    def _output(self, response: job_pb2.WaitJobResponse) -> T:
        if response.job.state == types_pb2.STATE_CANCELLED:
            raise JobCancelled(JobStatus.from_proto(response.job))
        if response.job.state != types_pb2.STATE_SUCCEEDED:
            raise JobFailed(JobStatus.from_proto(response.job))
        output = response.output
        check_not_withheld(output.content_type)
        return self._decode(output.data, output.content_type, output.encoding)


def _plain(content: types_pb2.Content) -> Any:
    return decode_plain(content.data, content.content_type, content.encoding, empty={})


class ExpectedHandle(Handle[T]):
    """The handle of a job that was written to an outbox, and may not have reached the broker."""

    __slots__ = ()
    _expected = True
