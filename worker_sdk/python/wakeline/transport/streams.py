"""Iterates over a server stream without end, subscribing again whenever it breaks."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Iterable
from typing import Any, Generic, Protocol, Self, TypeVar

import grpc

from wakeline.errors import BrokerUnavailable
from wakeline.transport.backoff import Patience
from wakeline.transport.connection import Connection
from wakeline.transport.statuses import from_rpc_error, is_transient
from wakeline.transport.stream_timeouts import StreamTimeouts
from wakeline.transport.stubs import Stubs

logger = logging.getLogger("wakeline.client")

T = TypeVar("T", covariant=True)


class Source(Protocol[T]):
    """What to subscribe to. It remembers enough to resume."""

    def subscribe(self, channel: grpc.Channel | grpc.aio.Channel) -> Any: ...

    def unpack(self, response: Any) -> Iterable[T]: ...


class _Reader(Generic[T]):
    def __init__(self, connection: Connection, source: Source[T]) -> None:
        self._connection = connection
        self._source = source
        self._items: deque[T] = deque()
        self._stubs: Stubs | None = None
        self._call: Any = None
        self._closed = False
        self._connected = False
        self._patience = Patience(connection.patience, len(connection.addresses))

    def _accept(self, response: Any) -> None:
        if not self._connected:
            # Only the first subscription can run out of patience.
            self._connected, self._patience = True, Patience(math.inf)
        self._items.extend(self._source.unpack(response))

    def _delay_after(self, error: grpc.RpcError | None) -> float:
        """Takes None for a stream that the broker ended without an error."""
        self._call = None
        if self._closed:
            return 0
        url = self._connection.url
        if error and not is_transient(error):
            raise from_rpc_error(error, url) from None
        if self._stubs and self._stubs.closed_for_fork:
            return 0
        if self._stubs:
            self._connection.fail_over(self._stubs)
        if self._connected:
            self._connected = False
            logger.warning("lost the broker at %s; reconnecting", url)
        if (delay := self._patience.next_delay()) is not None:
            return delay
        if error:
            raise from_rpc_error(error, url) from None
        raise BrokerUnavailable(f"the broker at {url} keeps ending the stream")

    def _cancel(self) -> None:
        self._closed = True
        if (call := self._call) is not None:
            call.cancel()


class Stream(_Reader[T]):
    """An endless iterator. `with` subscribes at once; otherwise the first `next` does."""

    def __enter__(self) -> Self:
        try:
            while not (self._connected or self._closed):
                self._read()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        while not self._closed:
            if self._items:
                return self._items.popleft()
            self._read()
        raise StopIteration

    def close(self) -> None:
        """Ends the iteration, from any thread."""
        self._cancel()

    def _read(self) -> None:
        try:
            stubs = self._subscribe() if self._call is None or not self._stubs else self._stubs
            with stubs.freeze_detector.watch(stream=self._call):
                response = next(self._call)
        except StopIteration:
            time.sleep(self._delay_after(None))
        except grpc.RpcError as error:
            time.sleep(self._delay_after(error))
        else:
            self._accept(response)

    def _subscribe(self) -> Stubs:
        # Noted first, since what follows a failure depends on whether a fork closed them.
        stubs = self._stubs = self._connection.stubs
        with stubs.freeze_detector.watch():
            self._call = self._source.subscribe(stubs.channel)
        if self._closed:
            self._cancel()
        return stubs


class AsyncStream(_Reader[T]):
    """An endless async iterator. `async with` subscribes at once; otherwise the first read does."""

    _channel: grpc.aio.Channel | None = None

    def __init__(self, connection: Connection, source: Source[T]) -> None:
        super().__init__(connection, source)
        self._timeouts = StreamTimeouts()

    async def __aenter__(self) -> Self:
        try:
            while not (self._connected or self._closed):
                await self._read()
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self._closed:
            if self._items:
                return self._items.popleft()
            await self._read()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._cancel()
        if self._channel:
            await self._channel.close(None)

    async def _read(self) -> None:
        if self._channel is None:
            self._stubs = self._connection.stubs
            self._channel = self._connection.open_aio_channel(self._stubs.address)
        if self._call is None:
            self._call = self._source.subscribe(self._channel)
        try:
            response = await self._timeouts.read(self._call)
        except grpc.RpcError as error:
            await self._hang_up(error)
        except asyncio.CancelledError:
            # Cancelling a read cancels its call, and the reverse. The next read resumes.
            if call := self._call:
                call.cancel()  # It may have been waiting for its headers.
            self._call = None
            task = asyncio.current_task()
            if not self._closed or (task and task.cancelling()):
                raise
        else:
            if response is grpc.aio.EOF:
                await self._hang_up(None)
            else:
                self._accept(response)

    async def _hang_up(self, error: grpc.RpcError | None) -> None:
        delay = self._delay_after(error)
        channel, self._channel = self._channel, None
        if channel:
            await channel.close(None)
        await asyncio.sleep(delay)
