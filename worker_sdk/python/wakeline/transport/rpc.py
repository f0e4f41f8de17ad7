"""Unary calls, sent again to each broker in turn until one answers.

Coroutines use the blocking channel too, through its futures. An asyncio channel belongs to one
event loop and does not survive a fork, whereas this one serves every thread and every loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import grpc

from wakeline.errors import NotFound
from wakeline.transport import greenlets
from wakeline.transport.actor import actor_metadata
from wakeline.transport.backoff import Patience
from wakeline.transport.freeze_detector import is_long_poll
from wakeline.transport.procedures import Procedure, either
from wakeline.transport.statuses import (
    Reaction,
    from_rpc_error,
    is_transient,
    never_connected,
    reaction_to,
    unconfirmed,
)
from wakeline.transport.stubs import Stubs

Request = TypeVar("Request")
Response = TypeVar("Response")

# Picks a call from the stubs of whichever broker is in use. Not subscriptable at run time.
Method: TypeAlias = Callable[[Stubs], "grpc.UnaryUnaryMultiCallable[Request, Response]"]


class Route(Protocol):
    """What a call needs of its `Connection`."""

    url: str
    has_answered: bool

    @property
    def stubs(self) -> Stubs: ...

    def fail_over(self, failed: Stubs) -> None: ...


class Rpc(Generic[Response]):
    """One call, to be finished by `result`, by `aresult`, or in a procedure by `yield from`."""

    def __init__(
        self,
        connection: Route,
        method: Method[Any, Response],
        request: Any,
        patience: Patience,
        timeout: float,
        not_found: type[NotFound],
        action: bool,
    ) -> None:
        self._connection = connection
        self._method = method
        self._request = request
        self._patience = patience
        self._timeout = timeout
        self._not_found = not_found
        self._request_id = str(uuid.uuid4()) if action else ""
        self._stubs: Stubs | None = None
        self._started: grpc.Future[Response] | None = None
        self._moves = 0
        self.may_have_arrived = False

    def __iter__(self) -> Procedure[Response]:
        return either(self.result, self.aresult)

    def start(self) -> None:
        """Sends the request now, so that the caller can work while the broker does."""
        with contextlib.suppress(grpc.RpcError), self._attempt() as method:
            self._started = self._send(method)

    def result(self) -> Response:
        while True:
            try:
                with self._attempt() as method:
                    if self._started is not None:
                        return self._answered(self._started.result())
                    if greenlets.cooperate():
                        return self._answered(_result_of(self._send(method)))
                    return self._answered(method(self._request, self._timeout, self._metadata()))
            except grpc.RpcError as error:
                delay = self._delay_after(error)
            time.sleep(delay)

    async def aresult(self) -> Response:
        while True:
            try:
                with self._attempt() as method:
                    future = self._send(method) if self._started is None else self._started
                    await _until_done(future)
                    return self._answered(future.result())
            except grpc.RpcError as error:
                delay = self._delay_after(error)
            await asyncio.sleep(delay)

    def _send(self, method: grpc.UnaryUnaryMultiCallable[Any, Response]) -> grpc.Future[Response]:
        return method.future(self._request, self._timeout, self._metadata())

    def _metadata(self) -> tuple[tuple[str, str | bytes], ...]:
        if not self._request_id:
            return actor_metadata()
        resent = [("wakeline-resent", "1")] if self.may_have_arrived else []
        return (*actor_metadata(), ("wakeline-request-id", self._request_id), *resent)

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[grpc.UnaryUnaryMultiCallable[Any, Response]]:
        if self._started is None or self._stubs is None:
            self._stubs = self._connection.stubs
        # A large answer on a slow link looks like a freeze, so each move allows more time.
        with self._stubs.freeze_detector.watch(self._request, grace=self._moves):
            yield self._method(self._stubs)

    def _answered(self, response: Response) -> Response:
        self._connection.has_answered = True
        return response

    def _delay_after(self, error: grpc.RpcError) -> float:
        self._started = None
        # A broker whose store keeps no receipts will not take an action a second time.
        declined = self.may_have_arrived and error.code() is grpc.StatusCode.UNIMPLEMENTED
        self.may_have_arrived |= not never_connected(error)
        reaction, delay = reaction_to(error), None
        if reaction is Reaction.FAIL_OVER and self._stubs and self._stubs.closed_for_fork:
            if is_long_poll(self._request):  # Its caller knows how much time is left.
                self._request.wait_seconds = 0
            return 0
        if reaction is Reaction.WAIT_IN_LINE:
            delay = self._patience.delay_in_overload()
        elif reaction is Reaction.FAIL_OVER and self._stubs:
            self._connection.fail_over(self._stubs)
            if self._stubs.freeze_detector.has_left:
                self._moves += 1
                self._patience.renew()
            delay = self._patience.next_delay()
        if delay is not None:
            return delay
        unsure = self.may_have_arrived and (declined or is_transient(error))
        if unsure and self._request_id and self._stubs:
            raise unconfirmed(error, self._stubs.address) from None
        failure = from_rpc_error(error, self._connection.url)
        if isinstance(failure, NotFound):
            self._connection.has_answered = True
            failure = self._not_found(str(failure))
        raise failure from None


def _result_of(future: grpc.Future[Response]) -> Response:
    """A channel's futures share one of gevent's real threads. Each plain call would take one."""
    try:
        return future.result()
    finally:
        future.cancel()  # The greenlet may have been killed.


async def _until_done(future: grpc.Future[Any]) -> None:
    loop = asyncio.get_running_loop()
    done = asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop was closed meanwhile.
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(wake)
    try:
        await done.wait()
    except asyncio.CancelledError:
        future.cancel()
        raise
