"""Reads a call's requests. One that carries data for the store first waits for its turn.

A request waits as bytes, since parsing multiplies its size. Its turn lasts until the service asks
for the next one, or the call ends.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Self

import grpc
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from wakeline.codec import protobuf_counts
from wakeline_broker.core.refusal import Cause, Refusal, violation
from wakeline_broker.shell.writing.intake import Intake, RequestKind
from wakeline_broker.shell.writing.line import Place, RequestLine, Stage
from wakeline_protocol.bounds import LARGE_BYTES, SMALL_BYTES

Context = grpc.aio.ServicerContext[Any, Any]

CARGOES = {
    "Enqueue": RequestKind.JOBS,
    "EnqueueStream": RequestKind.JOBS,
    "DeclareSchedules": RequestKind.JOBS,
    "EnqueueWorkflow": RequestKind.WORKFLOWS,
    "Report": RequestKind.REPORTS,
    "Journal": RequestKind.REPORTS,
    "Heartbeat": RequestKind.HEARTBEATS,
}
# No valid request comes near these: 4 MiB hold 102,000 steps, or 10,000 jobs with every option.
_RECORDS = 110_000
_FIELDS = 1_100_000
# A request begins with the id of its first job, or with its worker's and its first token.
_KEY_BYTES = 128
# A large workflow may grow to any size, so it counts as half of what its line serves.
_LARGE_WORKFLOW_BYTES = 1536 * 1024
_NEXT_PART_SECONDS = 60.0


def header(context: Context, name: str) -> str:
    said = dict(context.invocation_metadata() or ()).get(name, "")
    return said.decode(errors="replace") if isinstance(said, bytes) else said


def parse(kind: Descriptor, data: bytes) -> Message:
    """An empty entry takes two bytes to send and up to 250 to hold, so they are counted first."""
    try:
        if field := protobuf_counts.overfull(kind, data, _RECORDS, _FIELDS):
            message = f"{field} has far more entries than one request may hold; send fewer"
            raise Refusal(Cause.TOO_LARGE, message, field=field)
        return GetMessageClass(kind).FromString(data)
    except DecodeError as error:
        raise violation("", f"the message is not a valid {kind.name}") from error


class Requests:
    """An iterator that holds on to nothing that it has given. Close it when the call ends."""

    def __init__(
        self,
        kind: Descriptor,
        context: Context,
        intake: Intake,
        request_kind: RequestKind | None,
        before_waiting: Callable[[Message], asyncio.Task[None]] | None,
    ) -> None:
        self._kind = kind
        self._context = context
        self._intake = intake
        self._cargo = request_kind
        self._before_waiting = before_waiting
        self._key = b""
        self._size = 0
        self._turn: tuple[RequestLine, Place] | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        request_kind = self._cargo
        if (
            request_kind is not RequestKind.WORKFLOWS
        ):  # Its parts are stored together, so they add up.
            self.close()
        data = await self._receive()
        if data is grpc.aio.EOF:
            raise StopAsyncIteration
        if (
            request_kind
            and (turn := self._join(request_kind, data))
            and turn[1].stage is not Stage.SERVED
        ):
            meanwhile = None
            try:
                if self._before_waiting:
                    meanwhile = self._before_waiting(parse(self._kind, data))
                if turn[1].stage not in (Stage.KEPT, Stage.SERVED):
                    data = b""
                await self._intake.wait(request_kind, *turn, self._context.time_remaining())
            except BaseException:
                data = b""  # The traceback keeps this frame until a garbage collection.
                raise
            finally:
                if meanwhile:
                    meanwhile.cancel()
        return parse(self._kind, data)

    def close(self) -> None:
        if turn := self._turn:
            self._turn = None
            turn[0].leave(turn[1])

    async def _receive(self) -> Any:
        read = self._context.read
        if self._cargo in (RequestKind.JOBS, RequestKind.WORKFLOWS) and not self._key:
            return await self._intake.read(read)
        if not self._turn:
            return await read()
        try:
            async with asyncio.timeout(_NEXT_PART_SECONDS):
                return await read()
        except TimeoutError:
            message = f"the workflow's next part did not come within {_NEXT_PART_SECONDS:g} s"
            raise violation("complete", message) from None

    def _join(self, request_kind: RequestKind, data: bytes) -> tuple[RequestLine, Place] | None:
        """None if the request needs no new turn."""
        size = len(data)
        if not self._turn:
            self._key = data[:_KEY_BYTES] or b"\0"
        if request_kind is RequestKind.WORKFLOWS:
            size = self._size = self._size + size
            if size > LARGE_BYTES:
                size = max(size, _LARGE_WORKFLOW_BYTES)
        elif request_kind is not RequestKind.JOBS and size <= SMALL_BYTES:
            return None  # A worker has only a few of these under way.
        line = self._intake.line(request_kind, size)
        if self._turn and self._turn[0] is line:
            return None
        self.close()
        self._turn = line, line.join(self._key, size)
        return self._turn
