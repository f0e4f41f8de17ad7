"""Reads what a job emits, from any position, until the job ends."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, closing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import grpc

from wakeline.client.jobs.failures import JobCancelled, JobFailed
from wakeline.client.jobs.waiting import relay_patience, wait_for_relay
from wakeline.codec import decode, decode_plain
from wakeline.errors import AccessDenied, JobNotFound, NotFound, OutputMismatch
from wakeline.limits import check_integer
from wakeline.records.jobs import JobStatus, State
from wakeline.transport.connection import Connected, Connection
from wakeline.transport.polling import Poller
from wakeline.transport.procedures import Procedure, arun, run
from wakeline.transport.streams import AsyncStream, Stream
from wakeline.v1 import journal_pb2 as pb
from wakeline.v1.job_pb2 import GetJobRequest
from wakeline.v1.journal_pb2_grpc import JournalServiceStub
from wakeline.v1.types_pb2 import STATE_SUCCEEDED
from wakeline_protocol import WITHHELD_TYPE

T = TypeVar("T", covariant=True)


@dataclass(frozen=True, slots=True)
class OutputItem(Generic[T]):
    """One thing that a job emitted. Positions rise from 1, without gaps.

    `restarted` says that an attempt which had emitted has failed, so items may now come again.
    """

    value: T
    position: int
    restarted: bool


class OutputStream(Generic[T]):
    """A job's live output, for `for` or `async for`. Each loop reads it anew."""

    def __init__(self, app: Connected, job_id: str, kind: Any, after: int, expected: bool) -> None:
        self._app = app
        self._job_id = job_id
        self._kind = kind
        self._after = check_integer("after", after, 0, 2**63 - 1)
        self._expected = expected

    def __iter__(self) -> Generator[OutputItem[T], None, None]:
        source = self._source()
        while not source.done:
            if source.connection.read_output:
                yield from map(self._read, run(source.from_stand_in()))
                continue
            try:
                with (
                    closing(source.connection.for_stream()) as connection,
                    closing(Stream(connection, source)) as messages,
                ):
                    while message := next(messages):
                        yield self._read(message)
            except NotFound as error:
                run(source.after_not_found(error))
            else:
                run(source.after_end())

    async def __aiter__(self) -> AsyncGenerator[OutputItem[T], None]:
        source = self._source()
        while not source.done:
            if source.connection.read_output:
                for each in await arun(source.from_stand_in()):
                    yield self._read(each)
                continue
            try:
                async with aclosing(AsyncStream(source.connection, source)) as messages:
                    while message := await anext(messages):
                        yield self._read(message)
            except NotFound as error:
                await arun(source.after_not_found(error))
            else:
                await arun(source.after_end())

    def _source(self) -> _Source:
        return _Source(self._app.connection, self._job_id, self._after, self._expected)

    def _read(self, item: pb.OutputItem) -> OutputItem[T]:
        content = item.value
        if content.content_type == WITHHELD_TYPE:
            raise AccessDenied("a job's live output needs a token with view_sensitive")
        stored = content.data, content.content_type, content.encoding
        try:
            value = decode_plain(*stored) if self._kind is Any else decode(*stored, self._kind)
        except ValueError as error:
            kind = self._kind.__name__ if isinstance(self._kind, type) else self._kind
            raise OutputMismatch(
                f"item {item.position} of job {self._job_id} does not fit {kind}: {error}; "
                f"stream(after={item.position}) goes on past it"
            ) from None
        return OutputItem(value, item.position, item.restarted)


class _Source:
    """One loop's place in the output, from which each new subscription goes on."""

    def __init__(self, connection: Connection, job_id: str, after: int, expected: bool) -> None:
        self.connection = connection
        self.done = False
        self._request = pb.StreamOutputRequest(job_id=job_id, after=after)
        self._poller = Poller(connection, None)
        self._relay = relay_patience(self._poller) if expected else None
        self._succeeded = False

    def subscribe(self, channel: grpc.Channel | grpc.aio.Channel) -> Any:
        return JournalServiceStub(channel).StreamOutput(self._request)

    def unpack(self, response: pb.StreamOutputResponse) -> Iterator[pb.OutputItem | None]:
        """None follows the last item of a job that has ended."""
        self.connection.has_answered = True
        if response.items:
            self._request.after, self._relay = response.items[-1].position, None
        yield from response.items
        if response.ended:
            self._succeeded = response.ended == STATE_SUCCEEDED
            yield None

    def from_stand_in(self) -> Procedure[list[pb.OutputItem]]:
        assert self.connection.read_output
        response = yield from self.connection.read_output(self._request)
        if not (items := list(filter(None, self.unpack(response)))):
            yield from self.after_end()
        return items

    def after_not_found(self, error: NotFound) -> Procedure[None]:
        if self._relay is None:
            raise JobNotFound(str(error)) from None
        return wait_for_relay(self._poller, self._request.job_id, self._relay)

    def after_end(self) -> Procedure[None]:
        """Raises unless the job succeeded, or has been requeued since and so may emit more."""
        if self._succeeded:
            self.done = True
            return
        poller, request = self._poller, GetJobRequest(id=self._request.job_id)
        response = yield from poller.ask(
            lambda: poller.rpc(lambda s: s.jobs.GetJob, request, not_found=JobNotFound), ""
        )
        status = JobStatus.from_proto(response.job)
        if response.job.ended_at and status.state is not State.SUCCEEDED:
            raise (JobCancelled if status.state is State.CANCELLED else JobFailed)(status)
