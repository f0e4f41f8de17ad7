"""Unary calls, sent again to each broker in turn until one answers.

Coroutines use the blocking channel too, through its futures. An asyncio channel belongs to one
event loop and does not survive a fork, whereas this one serves every thread and every loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar

import grpc

from wakeline.errors import NotFound
from wakeline.transport import forking, greenlets
from wakeline.transport.actor import actor_metadata
from wakeline.transport.backoff import Patience
from wakeline.transport.channel import addresses, open_aio_channel, open_channel
from wakeline.transport.credentials import Credentials
from wakeline.transport.express import Express
from wakeline.transport.freeze_detector import FreezeDetector, is_long_poll
from wakeline.transport.procedures import Procedure, either
from wakeline.transport.statuses import (
    Reaction,
    from_rpc_error,
    is_transient,
    never_connected,
    reaction_to,
    unconfirmed,
)
from wakeline.v1.admin_pb2_grpc import AdminServiceStub
from wakeline.v1.job_pb2_grpc import JobServiceStub
from wakeline.v1.queue_pb2_grpc import QueueServiceStub
from wakeline.v1.schedule_pb2_grpc import ScheduleServiceStub
from wakeline.v1.workflow_pb2_grpc import WorkflowServiceStub

Request = TypeVar("Request")
Response = TypeVar("Response")

ATTEMPT_TIMEOUT = 30.0


class Stubs:
    def __init__(
        self, address: str, channel: grpc.Channel, freeze_detector: FreezeDetector
    ) -> None:
        self.address = address
        self.channel = channel
        self.freeze_detector = freeze_detector
        self.jobs = JobServiceStub(self.channel)
        self.express = Express(self.jobs, ATTEMPT_TIMEOUT)
        self.admin = AdminServiceStub(self.channel)
        self.queues = QueueServiceStub(self.channel)
        self.schedules = ScheduleServiceStub(self.channel)
        self.workflows = WorkflowServiceStub(self.channel)
        self.closed_for_fork = False

    def close_for_fork(self) -> None:
        self.freeze_detector.close_channel()
        self.express.close()


# Picks a call from the stubs of whichever broker is in use. Not subscriptable at run time.
Method: TypeAlias = Callable[[Stubs], "grpc.UnaryUnaryMultiCallable[Request, Response]"]


class Connection:
    """The brokers' addresses, and this process's channel to the one in use."""

    def __init__(self, url: str, credentials: Credentials, patience: float) -> None:
        self.url = url
        self.credentials = credentials
        self.addresses = addresses(url, credentials)
        self.patience = patience
        self.has_answered = False
        # A forked child must neither use nor close its parent's channel. There is no lock, since
        # a fork could inherit it held.
        self._stubs_by_pid: dict[int, Stubs] = {}

    @property
    def stubs(self) -> Stubs:
        pid = os.getpid()
        stubs = self._stubs_by_pid.get(pid)
        if stubs and stubs.closed_for_fork:
            return forking.between_forks(partial(self._reopen, pid, stubs))
        return stubs or self._stubs_by_pid.setdefault(pid, self._open(self.addresses[0]))

    def address_after(self, address: str, nth: int = 1) -> str:
        return self.addresses[(self.addresses.index(address) + nth) % len(self.addresses)]

    def fail_over(self, failed: Stubs) -> None:
        """Moves on from a broker, once however many calls it failed.

        Its channel may still carry other calls, and closes when the last of them lets go of it.
        """
        pid = os.getpid()
        if self._stubs_by_pid.get(pid) is failed and not failed.closed_for_fork:
            self._stubs_by_pid[pid] = self._open(self.address_after(failed.address))

    def rpc(
        self,
        method: Method[Request, Response],
        request: Request,
        *,
        patience: float | None = None,
        timeout: float = ATTEMPT_TIMEOUT,
        not_found: type[NotFound] = NotFound,
        action: bool = False,
    ) -> Rpc[Response]:
        """An operator's `action` carries an id, by which brokers know it when it is sent again."""
        retries = Patience(self.patience if patience is None else patience, len(self.addresses))
        return Rpc(self, method, request, retries, timeout, not_found, action)

    def before_wait(
        self, kind: Literal["job", "workflow"], id: str, seconds: float
    ) -> Procedure[None]:
        """A broker works by itself. A stand-in for one does the awaited work here."""
        yield from ()

    def open_aio_channel(self, address: str) -> grpc.aio.Channel:
        return open_aio_channel(address, self.credentials)

    def for_worker(self) -> Connection:
        """Another connection to the same brokers. It has no patience: a worker paces itself."""
        return Connection(self.url, self.credentials, patience=0)

    def close(self) -> None:
        if stubs := self._stubs_by_pid.pop(os.getpid(), None):
            forking.forget(stubs)
            stubs.express.close()
            if not stubs.closed_for_fork:
                stubs.channel.close()

    def _reopen(self, pid: int, closed: Stubs) -> Stubs:
        stubs = self._stubs_by_pid.get(pid, closed)
        if stubs.closed_for_fork:
            stubs = self._stubs_by_pid[pid] = self._open(stubs.address)
        return stubs

    def _open(self, address: str) -> Stubs:
        return forking.between_forks(partial(self._connect, address))

    def _connect(self, address: str) -> Stubs:
        channel = open_channel(address, self.credentials)
        return Stubs(address, channel, FreezeDetector(channel, partial(self._dial, address)))

    def _dial(self, frozen: str, nth: int) -> tuple[grpc.Channel, Callable[[], None]]:
        stubs = self._open(self.address_after(frozen, nth))

        def adopt() -> None:
            if os.getpid() in self._stubs_by_pid:  # Unless the client has been closed.
                self._stubs_by_pid[os.getpid()] = stubs

        return stubs.channel, adopt


class Rpc(Generic[Response]):
    """One call, to be finished by `result`, by `aresult`, or in a procedure by `yield from`."""

    def __init__(
        self,
        connection: Connection,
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


class Connected(Protocol):
    """Has a connection. Ask for it at each call: an app's changes when it is closed or included."""

    @property
    def connection(self) -> Connection: ...
