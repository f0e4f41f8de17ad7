"""A bidirectional stream that reopens itself.

Streams use blocking gRPC on threads of their own. They share nothing with any event loop, so a
handler that blocks its loop cannot hold up a claim, a heartbeat, a report or a cursor's lease.
"""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

import grpc

from wakeline.transport import stream_timeouts
from wakeline.transport.backoff import Backoff
from wakeline.transport.statuses import Reaction, from_rpc_error, reaction_to
from wakeline.worker.session.connection import WorkerConnection

Request = TypeVar("Request")
Response = TypeVar("Response")

_FIRST_BACKOFF = 0.02
_LONGEST_BACKOFF = 1.0


class Stream(ABC, Generic[Request, Response]):
    """Calls `_take_requests` whenever `bell` rings, so requests gather with no timer."""

    # Finds the gRPC method to call on a channel.
    method: "staticmethod[[grpc.Channel], Any]"

    def __init__(
        self, connection: WorkerConnection, lock: threading.Lock, bell: threading.Event
    ) -> None:
        self.connected = False
        self.problem = ""  # Why it last broke.
        self.error: Exception | None = None  # Why it has ended for good.
        self._connection = connection
        self._lock = lock
        self._bell = bell
        self._call: grpc.RpcContext | None = None
        self._conversation: object | None = None
        self._silent_at = math.inf
        self._given_up = False
        self._ending = threading.Event()
        self._thread = threading.Thread(
            target=self._run, name=f"wakeline-{type(self).__name__.lower()}", daemon=True
        )

    @abstractmethod
    def _take_requests(self) -> Iterable[Request]:
        """Returns what there is to send now. Called with the lock held."""

    @abstractmethod
    def _receive(self, response: Response) -> None: ...

    @abstractmethod
    def _reset(self) -> None:
        """Undoes whatever belonged to a stream that has ended. Called with the lock held."""

    def _pause(self) -> float | None:
        """How long until requests may be due although the bell has not rung."""
        return None

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def is_silent(self, now: float) -> bool:
        return now > self._silent_at

    def give_up(self) -> None:
        """Leaves a silent broker, and tries again with no backoff: the wait has been one."""
        self._given_up = True
        self.hang_up()

    def hang_up(self) -> None:
        """Breaks the open call, if any. The stream reopens unless it is ending."""
        if call := self._call:
            call.cancel()

    def finish(self) -> None:
        """Sends what is due, closes this side, and goes on reading until the broker closes its."""
        self._ending.set()
        self._bell.set()

    def close(self) -> None:
        self.finish()
        while self.alive:
            self.hang_up()
            self._thread.join(0.05)

    def _run(self) -> None:
        backoff = Backoff(_FIRST_BACKOFF, _LONGEST_BACKOFF)
        while not self._ending.is_set():
            try:
                self._converse()
                self.problem = f"the broker at {self._connection.url} ended the stream"
            except grpc.RpcError as error:
                failure = from_rpc_error(error, self._connection.url)
                if reaction_to(error) is Reaction.GIVE_UP:
                    self.error = failure
                else:
                    self.problem = str(failure)
            except Exception as error:
                self.error = error
            if self.connected or self._given_up:
                self.connected, self._given_up = False, False
                backoff.reset()
            if self.error:
                return
            lease = self._connection.lease_seconds or math.inf
            backoff.longest = min(_LONGEST_BACKOFF, lease / 5)
            self._ending.wait(backoff.next_delay())

    def _converse(self) -> None:
        self._conversation = conversation = object()
        with self._connection.channel() as channel:
            try:
                self._silent_at = (
                    time.monotonic() + self._connection.stream_timeouts.opening_seconds()
                )
                self._call = call = self.method(channel)(self._requests(conversation))
                call.initial_metadata()
                self._silent_at = time.monotonic() + stream_timeouts.SILENCE_SECONDS
                for response in call:
                    self._silent_at = time.monotonic() + stream_timeouts.SILENCE_SECONDS
                    self.connected = True
                    self._receive(response)
            finally:
                self.hang_up()
                self._call, self._silent_at = None, math.inf
                with self._lock:
                    self._conversation = None
                    self._reset()
                self._bell.set()

    def _requests(self, conversation: object) -> Iterator[Request]:
        """Runs on a thread of gRPC's, which may outlive its call for a moment."""
        while True:
            with self._lock:
                if self._conversation is not conversation:
                    return
                self._bell.clear()
                last = self._ending.is_set()
                requests = self._take_requests()
            yield from requests
            if last:
                return
            self._bell.wait(self._pause())
