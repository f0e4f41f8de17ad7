"""The real broker on a memory store, behind its real services, with a clock that stands still."""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import grpc
from google.protobuf.message import Message

from wakeline.errors import MAX_SECONDS
from wakeline_broker.rpc.services import handlers
from wakeline_broker.rpc.streams import Streams
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock
from wakeline_broker.shell.runtime import Timing
from wakeline_broker.stores import open_store
from wakeline_broker.testing.loop import VirtualLoop
from wakeline_broker.testing.records import HarnessError

T = TypeVar("T")

Metadata = Sequence[tuple[str, str | bytes]]

# No lease runs out and nothing polls, however far the clock jumps.
_NEVER = 10.0 * MAX_SECONDS
# The loop's own time passes only when no task can move, so a sleep lasts until the broker is idle.
_SETTLE_SECONDS = 0.1


class Aborted(grpc.aio.AioRpcError):
    """A refusal, as a gRPC client would get it."""


class ServerCall:
    """The broker's side of one call: what gRPC would give a service as its context."""

    task: asyncio.Task[Any]

    def __init__(self, metadata: Metadata = ()) -> None:
        self.requests: asyncio.Queue[Any] = asyncio.Queue()
        self.responses: list[Any] = []
        self._metadata = metadata

    def put(self, *requests: Message | None) -> None:
        """None ends the requests."""
        for each in requests:
            self.requests.put_nowait(grpc.aio.EOF if each is None else each.SerializeToString())

    def invocation_metadata(self) -> Metadata:
        return self._metadata

    async def read(self) -> Any:
        return await self.requests.get()

    async def write(self, response: Message) -> None:
        self.responses.append(response)

    async def abort(self, code: grpc.StatusCode, details: str, trailers: Metadata) -> NoReturn:
        raise Aborted(code, grpc.aio.Metadata(), grpc.aio.Metadata(*trailers), details)


class EmbeddedBroker:
    """Works on a thread of its own, and only while a caller waits, so any thread or loop may call.

    Of the upkeep, it releases children at once and ticks when told to. It purges nothing.
    """

    def __init__(self, now: float) -> None:
        self.now = now
        # How many calls `ask` has made.
        self.asked = 0
        self._pid = os.getpid()
        self._thread = ThreadPoolExecutor(1, "wakeline-broker")
        self._loop = VirtualLoop()
        clock, timing = Clock(lambda: self.now, lambda: self.now), Timing(_NEVER, _NEVER)
        self._broker = Broker(open_store("memory://"), timing, clock=clock, rng=random.Random(0))
        services = handlers(self._broker, Streams()).values()
        self._methods: dict[str, Any] = {k: v for service in services for k, v in service.items()}
        self.run(self._start)

    def run(self, work: Callable[[Broker], Awaitable[T]]) -> T:
        """Returns once the work is done, and with it all that the broker does in consequence."""

        async def settled() -> T:
            try:
                return await work(self._broker)
            finally:
                await asyncio.sleep(_SETTLE_SECONDS)
                if fault := self._broker.runtime.health.fatal:
                    raise HarnessError(f"the broker has stopped: {fault!r}") from fault

        if os.getpid() != self._pid:
            raise HarnessError("the harness cannot be used from a forked process")
        return self._thread.submit(lambda: self._loop.run_until_complete(settled())).result()

    def ask(self, method: str, requests: Iterable[Message], metadata: Metadata = ()) -> Any:
        """Makes a call that has one response."""
        handler, call = self._methods[method], ServerCall(metadata)
        call.put(*requests, None)
        self.asked += 1
        if handler.request_streaming:
            return self.run(lambda _: handler.stream_unary(None, call))
        return self.run(lambda _: handler.unary_unary(call.requests.get_nowait(), call))

    def exchange(self, method: str, request: Message) -> list[Any]:
        """Opens a stream for one request, and gives all of its responses."""

        async def serve(_: Broker) -> list[Any]:
            call = ServerCall()
            call.put(request, None)
            await self._methods[method].stream_stream(None, call)
            return call.responses

        return self.run(serve)

    def peek(self, method: str, request: Message) -> list[Any]:
        """Gives what a server stream has to say now, and hangs up."""

        async def read(_: Broker) -> list[Any]:
            call = ServerCall()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SETTLE_SECONDS):
                    await self._methods[method].unary_stream(request.SerializeToString(), call)
            return call.responses

        return self.run(read)

    def open(self, method: str) -> ServerCall:
        """Opens a stream that lasts, for `send`."""

        async def start(broker: Broker) -> ServerCall:
            call = ServerCall()
            call.task = broker.runtime.health.start(self._methods[method].stream_stream(None, call))
            return call

        return self.run(start)

    def send(self, call: ServerCall, request: Message | None) -> list[Any]:
        """Gives the responses since the last request. None ends the stream."""
        return self._responses_after(call, request)

    def poll(self, call: ServerCall) -> list[Any]:
        """Gives the responses since the last request, without sending another."""
        return self._responses_after(call)

    def close(self) -> None:
        try:
            self.run(self._stop)
        finally:
            self._thread.shutdown()
            self._loop.close()

    def _responses_after(self, call: ServerCall, *requests: Message | None) -> list[Any]:
        async def put(_: Broker) -> None:
            call.put(*requests)

        self.run(put)
        if call.task.done():
            call.task.result()
        responses, call.responses = call.responses, []
        return responses

    async def _start(self, broker: Broker) -> None:
        await broker.runtime.store.verify()
        broker.runtime.health.spawn(broker.dependencies.run)

    async def _stop(self, broker: Broker) -> None:
        await broker.close()
        await broker.runtime.store.close()
