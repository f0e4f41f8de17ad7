"""Keeps a channel to one of the brokers, and replaces it after a failure or a fork."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, Protocol

import grpc

from wakeline.errors import NotFound, WakelineError
from wakeline.transport import forking
from wakeline.transport.backoff import Patience
from wakeline.transport.channel import addresses, open_aio_channel, open_channel
from wakeline.transport.credentials import Credentials
from wakeline.transport.freeze_detector import FreezeDetector
from wakeline.transport.procedures import Procedure
from wakeline.transport.rpc import Method, Request, Response, Rpc
from wakeline.transport.stubs import ATTEMPT_TIMEOUT, Stubs
from wakeline.v1.journal_pb2 import StreamOutputRequest, StreamOutputResponse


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

    read_output: Callable[[StreamOutputRequest], Procedure[StreamOutputResponse]] | None = None
    """A stand-in serves no streams. It works until a job has emitted more or ended, and says so."""

    def before_waits(
        self, job_ids: Iterable[str], seconds: float, past_errors: bool
    ) -> Procedure[dict[str, WakelineError]]:
        """As `before_wait`, for many jobs within one time. Gives the errors by id."""
        yield from ()
        return {}

    def open_aio_channel(self, address: str) -> grpc.aio.Channel:
        return open_aio_channel(address, self.credentials)

    def for_worker(self) -> Connection:
        """Another connection to the same brokers. It has no patience: a worker paces itself."""
        return Connection(self.url, self.credentials, patience=0)

    def for_stream(self) -> Connection:
        """Another connection, to the broker in use. A proxy allows only so many calls on each."""
        other = Connection(self.url, self.credentials, self.patience)
        first = self.addresses.index(self.stubs.address)
        other.addresses = self.addresses[first:] + self.addresses[:first]
        return other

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


class Connected(Protocol):
    """Has a connection. Ask for it at each call: an app's changes when it is closed or included."""

    @property
    def connection(self) -> Connection: ...
