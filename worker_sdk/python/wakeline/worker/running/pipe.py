"""The messages between a worker and the child that runs its process handlers."""

import select
import threading
from multiprocessing.connection import Connection
from typing import TypeAlias

import msgspec

from wakeline.worker.context import StopReason
from wakeline.worker.logs import LogSettings


class Setup(msgspec.Struct, tag=True):
    target: str
    url: str
    path: list[str]
    logs: LogSettings


class RunAttempt(msgspec.Struct, tag=True):
    lease: bytes
    checkpoint: bytes


class Stop(msgspec.Struct, tag=True):
    reason: StopReason


class Saved(msgspec.Struct, tag=True):
    """Answers the oldest Send that is awaited."""

    error: str | None


class Leave(msgspec.Struct, tag=True):
    pass


class ClockStarted(msgspec.Struct, tag=True):
    pass


class Send(msgspec.Struct, tag=True):
    beat: bytes
    awaited: bool


class Finished(msgspec.Struct, tag=True):
    outcome: bytes
    subprocess_ended: bool


class Broken(msgspec.Struct, tag=True):
    """The child could not load the app or enter its lifespans."""

    failure: bytes


ToChild: TypeAlias = Setup | RunAttempt | Stop | Saved | Leave
ToWorker: TypeAlias = ClockStarted | Send | Finished | Broken
Message: TypeAlias = ToChild | ToWorker

_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


class Pipe:
    """Any thread may send, and one may receive. A dead peer raises EOFError or OSError."""

    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)
        self._sending = threading.Lock()
        # `Connection.poll` would build a selector for each message.
        self._readable = select.poll()
        self._readable.register(descriptor, select.POLLIN)

    def send(self, message: Message) -> None:
        with self._sending:
            self._connection.send_bytes(msgspec.msgpack.encode(message))

    def receive(self, timeout: float | None = None) -> Message | None:
        if timeout is not None and not self._readable.poll(timeout * 1000):
            return None
        return _decoder.decode(self._connection.recv_bytes())

    def close(self) -> None:
        self._connection.close()
