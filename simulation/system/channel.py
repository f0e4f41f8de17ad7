"""As much of a blocking `grpc.Channel` as the SDK's worker uses, on the simulated network."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import Message

from simulation.system.network import Call, Ended
from simulation.system.threads import Thread, block_on


class Channel:
    def __init__(self, dial: Callable[[str], Call]) -> None:
        self._dial = dial

    def unary_unary(self, path: str, **_: object) -> Callable[..., Any]:
        return partial(self._ask, path.rpartition("/")[2])

    def stream_stream(self, path: str, **_: object) -> Callable[[Iterator[Message]], "_Stream"]:
        return lambda requests: _Stream(self._dial(path.rpartition("/")[2]), requests)

    def unary_stream(self, path: str, **_: object) -> None:
        """A stub asks for each of its service's methods. The worker calls none of this kind."""

    def close(self) -> None:
        return

    def _ask(self, method: str, request: Message, timeout: float) -> Any:
        call = self._dial(method)
        call.send(request)
        try:
            return block_on(_answer(call, timeout))
        except TimeoutError:
            call.cancel()
            raise _error(grpc.StatusCode.DEADLINE_EXCEEDED) from None
        except Ended as status:
            raise _error(status.code) from status


class _Stream:
    """As in gRPC, a thread of its own takes the requests."""

    def __init__(self, call: Call, requests: Iterator[Message]) -> None:
        self._call = call
        self._over = False
        Thread(partial(self._send, requests)).start()

    def __iter__(self) -> Iterator[Any]:
        try:
            while True:
                yield block_on(self._call.receive())
        except Ended as status:
            self._over = True
            if status.code is not grpc.StatusCode.OK:
                raise _error(status.code, str(status)) from None

    def initial_metadata(self) -> None:
        """Headers are not simulated, so a frozen broker shows only by its silence."""

    def cancel(self) -> bool:
        was_over, self._over = self._over, True
        return not was_over and self._call.cancel()

    def _send(self, requests: Iterator[Message]) -> None:
        for request in requests:
            if self._over:
                return
            self._call.send(request)
        if not self._over:
            self._call.send(None)


async def _answer(call: Call, seconds: float) -> Any:
    async with asyncio.timeout(seconds):
        return await call.receive()


def _error(code: grpc.StatusCode, details: str = "") -> grpc.RpcError:
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(), details)
