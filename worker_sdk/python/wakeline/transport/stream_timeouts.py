"""How long a stream may carry nothing before its broker counts as frozen.

Pings cannot tell, since a proxy answers them itself. But a broker sends a stream's headers at once,
and then a message at least every 10 s, however slow its store is.
"""

import asyncio
import math
import time
from collections.abc import Awaitable
from typing import Any, TypeVar

import grpc

T = TypeVar("T")

SILENCE_SECONDS = 12.0
_OPENING_SECONDS = 6.0
_HASTY_SECONDS = 0.5
_HASTY_TRIES = 8
_WARY_SECONDS = 30.0


def gone_silent() -> grpc.RpcError:
    """What a call to a frozen broker ends with."""
    empty = grpc.aio.Metadata()
    return grpc.aio.AioRpcError(grpc.StatusCode.UNAVAILABLE, empty, empty, "it has gone silent")


class StreamTimeouts:
    """Remembers the recent silences of one connection's streams.

    A proxy may well send the next try to the same frozen broker. So after a silence the tries are
    hasty, and many fit into what is left of a lease. They slow down, in case the link is slow.
    """

    def __init__(self) -> None:
        self._latest = -math.inf
        self._count = 0

    @property
    def went_silent_recently(self) -> bool:
        return time.monotonic() - self._latest < _WARY_SECONDS

    def note_silence(self) -> None:
        self._count = self._count + 1 if self.went_silent_recently else 0
        self._latest = time.monotonic()

    def opening_seconds(self) -> float:
        """How long to wait for a new stream's headers."""
        if not self.went_silent_recently:
            return _OPENING_SECONDS
        return min(_HASTY_SECONDS * (1 + self._count // _HASTY_TRIES), _OPENING_SECONDS)

    async def read(self, call: Any) -> Any:
        """The next response of an asyncio stream, or `grpc.aio.EOF`."""
        await self._within(self.opening_seconds(), call, call.initial_metadata())
        return await self._within(SILENCE_SECONDS, call, call.read())

    async def _within(self, seconds: float, call: Any, arrival: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await arrival
        except TimeoutError:
            self.note_silence()
            call.cancel()
            raise gone_silent() from None
