"""The Journal stream: each call runs as a task of its own, and answers leave as they are ready."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from wakeline.v1 import journal_pb2 as pb
from wakeline_broker.contract import Fence
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal, violation
from wakeline_broker.rpc import lease_tokens, messages
from wakeline_broker.rpc.requests import Requests
from wakeline_broker.rpc.service import Service
from wakeline_broker.rpc.streams import Responses
from wakeline_broker.shell.wakeup import Wakeup
from wakeline_protocol.bounds import LARGE_BYTES

Handler = Callable[["JournalStream", Fence, pb.JournalCall], Awaitable[pb.JournalAnswer | None]]
"""Gives the answer without its id, or None to leave the call unanswered, or raises a refusal.

Handlers start in the order of their calls, so one that queues its write first keeps that order.
"""

_MESSAGE_BYTES = 3 * 1024 * 1024
_BACKLOG_BYTES = 8 * 1024 * 1024
"""With this much in calls under way and in unsent answers, the stream reads no further."""
_CALL_BYTES = 200
"""What even an empty call or answer counts as."""
_PAGED = {"read_journal", "read_subjobs"}
"""Small calls with large answers. A few run at a time, and only while the worker keeps up."""
_PAGES_AT_ONCE = 4
# These are no fault of the call's. They end the stream, and the worker sends its calls again.
_PASSING = {Cause.STORE_UNAVAILABLE, Cause.STORE_FULL, Cause.OVERLOADED, Cause.SHUTTING_DOWN}


class JournalStream:
    def __init__(self, service: Service, handlers: Mapping[str, Handler]) -> None:
        """`handlers` has one for each field of the oneof `call`."""
        self.caller = service.caller
        self.unfinished: dict[int, Any] = {}
        """By id, what a handler has so far of a call that comes in parts."""
        self._streams = service.streams
        self._handlers = handlers
        self._responses = Responses(service.context, pb.JournalResponse)
        self._calls: set[asyncio.Task[None]] = set()
        self._answers: deque[pb.JournalAnswer] = deque()
        self._under_way = 0
        self._unsent = 0
        self._fault: Exception | None = None
        self._read_all = False
        self._answered = Wakeup()
        self._relieved = Wakeup()
        self._paging = asyncio.Semaphore(_PAGES_AT_ONCE)
        self._taken = asyncio.Event()

    async def serve(self, requests: AsyncIterator[pb.JournalRequest]) -> None:
        try:
            reading = self._read(requests)
            await self._streams.run(self._write(), beside=reading, responses=self._responses)
        finally:
            for task in self._calls:
                task.cancel()

    async def _read(self, requests: AsyncIterator[pb.JournalRequest]) -> None:
        async for request in requests:
            is_large = request.ByteSize() > LARGE_BYTES
            if isinstance(requests, Requests) and any(map(self._is_part, request.calls)):
                # Its gather waits in another line, whose head may need this turn for its next part.
                requests.close()
            begun = self._begin(request)
            del request  # Or a quiet stream would keep its last one.
            if is_large and begun:  # Reading on would end its turn in the broker's intake.
                await asyncio.wait(begun)
            while self._under_way + self._unsent > _BACKLOG_BYTES:
                await self._relieved.wait()
        self._read_all = True
        self._answered.fire()

    def _is_part(self, call: pb.JournalCall) -> bool:
        return call.gather.more or call.id in self.unfinished

    def _begin(self, request: pb.JournalRequest) -> list[asyncio.Task[None]]:
        """Gives the calls that wait only for the store."""
        begun: list[asyncio.Task[None]] = []
        if not request.calls:
            return begun
        limits.batch("calls", request.calls)
        worker_id = self.caller.own_id("worker_id", request.worker_id)
        for call in request.calls:
            seq, attempt, stamp = lease_tokens.read(call.token)
            kind = call.WhichOneof("call") or ""
            # A watch may last for long, and a lease has only one.
            size = 0 if kind == "watch" else _CALL_BYTES + call.ByteSize()
            self._under_way += size
            fence = Fence(seq, attempt, worker_id, stamp)
            self._calls.add(task := asyncio.create_task(self._answer(kind, fence, call, size)))
            # The others wait for the worker too: to send a part, or to take answers.
            if size and not (call.gather.more or kind in _PAGED):
                begun.append(task)
        return begun

    async def _answer(self, kind: str, fence: Fence, call: pb.JournalCall, size: int) -> None:
        answer = None
        try:
            if kind not in self._handlers:
                raise violation("call", "this broker does not know that kind of call; upgrade it")
            async with self._room_for_a_page() if kind in _PAGED else nullcontext():
                answer = await self._handlers[kind](self, fence, call)
        except Exception as fault:
            if isinstance(fault, Refusal) and fault.cause not in _PASSING:
                answer = pb.JournalAnswer(refusal=messages.refusal(fault))
            else:
                self._fault = fault
        if answer is not None:
            answer.id = call.id
            self._answers.append(answer)
            self._unsent += _CALL_BYTES + answer.ByteSize()
        self._under_way -= size
        self._calls.discard(asyncio.current_task())
        self._answered.fire()

    @asynccontextmanager
    async def _room_for_a_page(self) -> AsyncIterator[None]:
        async with self._paging:
            while self._unsent > _BACKLOG_BYTES:
                self._taken.clear()
                await self._taken.wait()
            yield

    async def _write(self) -> None:
        while self._calls or self._answers or self._fault or not self._read_all:
            if self._answers:
                await self._responses.send(self._next_response())
            elif self._fault:
                raise self._fault
            else:
                self._relieved.fire()
                await self._answered.wait()

    def _next_response(self) -> pb.JournalResponse:
        response, total = pb.JournalResponse(), 0
        while self._answers:
            size = _CALL_BYTES + self._answers[0].ByteSize()
            if total and total + size > _MESSAGE_BYTES:
                break
            response.answers.append(self._answers.popleft())
            total += size
        self._unsent -= total
        self._taken.set()
        return response
