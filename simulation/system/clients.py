"""Makes unary calls as the SDK's client does: on another broker, until one answers."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from simulation.events import Asked
from simulation.system.brokers import BrokerHost
from simulation.system.network import METHODS, Call, Ended
from simulation.world import LEASE, World
from wakeline_broker.rpc.resends import ACTIONS

# An action can find that its job has been purged, or has moved on.
_TOO_LATE = (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION)


class Client:
    cut_until = 0.0

    def __init__(self, world: World, brokers: Sequence[BrokerHost], name: str) -> None:
        self.name = name
        self._world = world
        self._brokers = brokers

    async def call(self, method: str, **fields: object) -> Any:
        """The response, or None if the call came too late."""
        world = self._world
        request = GetMessageClass(METHODS[method].input_type)(**fields)
        request_id = f"{next(world.calls)}" if method in ACTIONS else ""
        world.tell(Asked(request))
        if world.strikes("doubled message"):
            delay = world.rng.uniform(0, world.rng.choice((0.01, LEASE / 2)))
            world.disturb(f"{self.name}: {method} is doubled", delay, only=self.name)
            world.loop.call_later(delay, self._send, method, request, request_id)
        while True:
            try:
                return await self._send(method, request, request_id).receive()
            except Ended as status:
                if status.code in _TOO_LATE:
                    return None
                if status.code is not grpc.StatusCode.UNAVAILABLE:
                    raise
            await asyncio.sleep(world.rng.uniform(0.1, 1))

    async def stream(
        self, method: str, fields: Callable[[], dict[str, object]]
    ) -> AsyncIterator[Any]:
        """Responses until the call ends. A lost call is made again, with new fields."""
        while True:
            call = self._send(method, GetMessageClass(METHODS[method].input_type)(**fields()), "")
            try:
                while True:
                    yield await call.receive()
            except Ended as status:
                if status.code in (grpc.StatusCode.OK, *_TOO_LATE):
                    return
                if status.code is not grpc.StatusCode.UNAVAILABLE:
                    raise
            await asyncio.sleep(self._world.rng.uniform(0.1, 1))

    def _send(self, method: str, request: Message, request_id: str) -> Call:
        call = Call(self._world, self, self._world.rng.choice(self._brokers), method, request_id)
        call.send(request)
        if call.method.client_streaming:
            call.send(None)
        return call
