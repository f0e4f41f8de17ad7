"""Notices that a client's broker has frozen, even behind a proxy that answers pings.

A call that takes long proves nothing, since the broker may be busy or pushing back. So while calls
wait, the detector sends health checks over their channel. If one goes unanswered it dials anew, and
ends the calls only once another connection has answered what theirs still has not.
"""

import contextlib
import itertools
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.message import Message
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from wakeline.transport import stream_timeouts
from wakeline.transport.shared_channel import shared

_TICK_SECONDS = 0.5
_OVERDUE_SECONDS = 1.0
# Between checks, and for the answer to one, as with the channel's pings.
_CHECK_SECONDS = 5.0
# A check queues behind the requests that are still being sent.
_SLOW_BYTES_PER_SECOND = 100_000
# A broker that has just woken up answers both connections, in either order.
_LEAD_SECONDS = 0.25
_CLOSING_SECONDS = 0.25

# Opens a channel to the nth address after this one, and gives what makes the client use it.
Dial = Callable[[int], tuple[grpc.Channel, Callable[[], None]]]


@dataclass(eq=False, slots=True)
class _Watch:
    overdue_at: float
    request: object
    stream: Any
    silent_at: float


class FreezeDetector:
    """Its thread runs only while there are calls."""

    def __init__(self, channel: grpc.Channel, dial: Dial) -> None:
        self.has_left = False
        self._channel = channel
        self._dial = dial
        self._lock = threading.Lock()
        self._watches: set[_Watch] = set()
        self._thread: threading.Thread | None = None
        self._closed = threading.Event()
        self._checked_at = -math.inf

    @contextlib.contextmanager
    def watch(self, request: object = None, grace: float = 0, stream: Any = None) -> Iterator[None]:
        """Surrounds a wait for an answer, or for a `stream`'s next message."""
        now = time.monotonic()
        silent_at = math.inf if stream is None else now + stream_timeouts.SILENCE_SECONDS
        watch = _Watch(now + _OVERDUE_SECONDS + grace, request, stream, silent_at)
        with self._lock:
            self._watches.add(watch)
            if not self._thread:
                thread = threading.Thread(target=self._run, name="wakeline-lookout", daemon=True)
                thread.start()
                self._thread = thread
        try:
            yield
        except (grpc.RpcError, ValueError):  # The second is for a call on a closed channel.
            if self.has_left:
                raise stream_timeouts.gone_silent() from None
            raise
        finally:
            with self._lock:
                self._watches.remove(watch)

    def close_channel(self) -> None:
        """Lets quick calls finish, ends the others, and waits for their threads to leave gRPC.

        Each wait is bounded, since a call may belong to a coroutine on the caller's own thread.
        """
        self._wait_for(lambda watch: not (watch.stream or is_long_poll(watch.request)))
        if not self.has_left:
            self.has_left = True
            self._channel.close()
        self._wait_for(lambda watch: True)
        self._closed.set()
        if thread := self._thread:
            thread.join(_CLOSING_SECONDS)

    def _wait_for(self, matters: Callable[[_Watch], bool]) -> None:
        deadline = time.monotonic() + _CLOSING_SECONDS
        while any(map(matters, self._watches.copy())) and time.monotonic() < deadline:
            time.sleep(0.001)

    def _run(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with self._lock:
                if not self._watches:
                    self._thread = None
                    return
            if self._any_overdue() and time.monotonic() > self._checked_at + _CHECK_SECONDS:
                with contextlib.suppress(ValueError):  # The client was closed meanwhile.
                    self._check()
                self._checked_at = time.monotonic()

    def _any_overdue(self) -> bool:
        """Also ends silent streams: a proxy may send the checks to another broker than them."""
        now, watches = time.monotonic(), self._current()
        for watch in watches:
            if now > watch.silent_at:
                watch.stream.cancel()
        return any(now > watch.overdue_at for watch in watches)

    def _check(self) -> None:
        answered = threading.Event()
        check = _health(self._channel).Check.future(HealthCheckRequest())
        check.add_done_callback(lambda _: answered.set())
        try:
            if not answered.wait(_CHECK_SECONDS):
                self._look_elsewhere(answered)
        finally:
            check.cancel()

    def _look_elsewhere(self, answered: threading.Event) -> None:
        requests = [each.request for each in self._current() if isinstance(each.request, Message)]
        size = sum(request.ByteSize() for request in requests)
        tries, pause = itertools.count(1), size / _SLOW_BYTES_PER_SECOND
        while not answered.wait(pause) and self._any_overdue():
            nth = next(tries)
            seconds = min(_TICK_SECONDS * (1 + nth // 4), _CHECK_SECONDS)
            deadline = time.monotonic() + seconds
            channel, adopt = self._dial(nth)
            if _is_serving(channel, seconds) and not answered.wait(_LEAD_SECONDS):
                # A proxy that deals calls out in turn would give the next to the frozen broker
                # again, every time.
                if random.getrandbits(1):
                    _is_serving(channel, _LEAD_SECONDS)
                self.has_left = True
                adopt()
                self._channel.close()
                return
            channel.close()
            pause = max(deadline - time.monotonic(), 0)

    def _current(self) -> list[_Watch]:
        with self._lock:
            return list(self._watches)


def is_long_poll(request: object) -> bool:
    return bool(getattr(request, "wait_seconds", 0))


def _is_serving(channel: grpc.Channel, seconds: float) -> bool:
    try:
        answer = _health(channel).Check(HealthCheckRequest(), timeout=seconds)
    except grpc.RpcError:
        return False
    return bool(answer.status == HealthCheckResponse.SERVING)


def _health(channel: grpc.Channel) -> Any:
    return HealthStub(shared(channel))  # Its types leave out the methods.
