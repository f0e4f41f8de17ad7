"""gRPC calls without gRPC.

As over TCP, a call's messages keep their order, and a lost one takes the rest of the call with it.
Each end learns of that in its own time.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn, Protocol

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from simulation.events import Heard, Said
from simulation.world import KEEPALIVE, LEASE, World
from wakeline_broker.rpc.services import SERVICES

METHODS = {method.name: method for service in SERVICES for method in service.methods}
_class_of = cache(GetMessageClass)


class Ended(Exception):
    """The status with which a call ended."""

    def __init__(self, code: grpc.StatusCode, details: str = "") -> None:
        super().__init__(f"{code.name} {details}")
        self.code = code


class Host(Protocol):
    name: str
    cut_until: float


class Server(Host, Protocol):
    def accept(self, call: "Call") -> asyncio.Task[None] | None: ...


class Call:
    """A client uses `send`, `receive` and `cancel`. The rest is the handler's context."""

    def __init__(
        self, world: World, client: Host, server: Server, method: str, request_id: str = ""
    ) -> None:
        self.id = next(world.calls)
        self.method: MethodDescriptor = METHODS[method]
        self._request_id = request_id
        self._world = world
        self._hosts = (client, server)
        self._requests = _Pipe(world)
        self._responses = _Pipe(world)
        self._lost = False
        self._handler = server.accept(self)
        if self._handler is None:
            self.end(Ended(grpc.StatusCode.UNAVAILABLE))

    def send(self, request: Message | None) -> None:
        """None closes this side."""
        self._carry(self._requests, request.SerializeToString() if request else grpc.aio.EOF)

    async def receive(self) -> Any:
        data = await self._responses.get()
        if isinstance(data, Ended):
            raise data
        return _class_of(self.method.output_type).FromString(data)

    def cancel(self) -> bool:
        self._responses.interrupt(Ended(grpc.StatusCode.CANCELLED))
        if self._handler and not self._handler.done():
            self._carry(self._requests, self._handler.cancel)
        return True

    async def read(self) -> Any:
        data = await self._requests.get()
        if data is not grpc.aio.EOF:
            request = _class_of(self.method.input_type).FromString(data)
            self._world.tell(Heard(self.id, request, self._request_id))
        return data

    async def write(self, response: Message) -> None:
        self._world.tell(Said(self.id, response, self._request_id))
        self._carry(self._responses, response.SerializeToString())
        if self._world.strikes("blocked write"):
            seconds = self._world.rng.uniform(0, LEASE / 4)
            self._disturb("is blocked", seconds)
            await asyncio.sleep(seconds)

    async def abort(self, code: grpc.StatusCode, details: str, trailers: object) -> NoReturn:
        if "overloaded" in details:
            self._world.reached[f"{self.method.name} turned away by an overloaded broker"] += 1
            self._disturb("is turned away", 1)
        raise Ended(code, details)

    def time_remaining(self) -> None:
        """No call has a deadline."""

    def invocation_metadata(self) -> tuple[tuple[str, str], ...]:
        return (
            ("wakeline-actor-bin", self._hosts[0].name),
            ("wakeline-request-id", self._request_id),
        )

    def end(self, status: Ended) -> None:
        self._carry(self._responses, status)

    def sever(self, client_learns_in: float, server_learns_in: float) -> None:
        if self._lost:
            return
        self._lost, later = True, self._world.loop.call_later
        later(client_learns_in, self._responses.interrupt, Ended(grpc.StatusCode.UNAVAILABLE))
        if self._handler:
            later(server_learns_in, self._handler.cancel)

    def _carry(self, pipe: "_Pipe", item: object) -> None:
        if self._lost:
            return
        world, (client, server) = self._world, self._hosts
        cut = max(client.cut_until, server.cut_until) - world.now()
        delay = max(cut, 0.0) + world.rng.uniform(0.001, 0.01)
        if cut > KEEPALIVE or world.strikes("lost message"):
            waits = [world.rng.choice((0.01, 0.01, 1.0, KEEPALIVE)) for _ in self._hosts]
            self._disturb("is lost", max(waits))
            self.sever(*waits)
            return
        if world.strikes("late message"):
            delay += world.rng.uniform(0, world.rng.choice((1.0, LEASE)))
            self._disturb("is late", delay)
        pipe.put(item, delay)

    def _disturb(self, how: str, seconds: float) -> None:
        client, server = self._hosts
        what = f"{client.name}: {self.method.name} on {server.name} {how}"
        self._world.disturb(what, seconds, only=client.name)


class _Pipe:
    """Delivers in order. An item that is a function is called, instead of being read."""

    def __init__(self, world: World) -> None:
        self._loop = world.loop
        self._under_way: deque[object] = deque()
        self._arrived: asyncio.Queue[Any] = asyncio.Queue()
        self._last_at = 0.0
        self.get: Callable[[], Any] = self._arrived.get

    def put(self, item: object, delay: float) -> None:
        self._under_way.append(item)
        self._last_at = max(self._last_at, self._loop.time() + delay)
        self._loop.call_at(self._last_at, self._arrive)

    def interrupt(self, status: Ended) -> None:
        self._arrived.put_nowait(status)

    def _arrive(self) -> None:
        if callable(item := self._under_way.popleft()):
            item()
        else:
            self._arrived.put_nowait(item)
