"""The one channel that a worker's streams share."""

import contextlib
import threading
from collections import Counter, deque
from collections.abc import Iterator

import grpc

from wakeline.transport.channel import addresses, open_channel
from wakeline.transport.credentials import Credentials
from wakeline.transport.statuses import is_transient
from wakeline.transport.stream_timeouts import StreamTimeouts


class WorkerConnection:
    """Keeps a channel open only while streams use it.

    When the broker is away they all fail, so the next try dials afresh at the streams' own pace,
    which follows the lease, instead of waiting out the channel's backoff. It dials the next
    broker, if there are several.
    """

    def __init__(self, url: str, credentials: Credentials) -> None:
        self.url = url
        self.lease_seconds: float | None = None  # As the broker last stated it.
        self.stream_timeouts = StreamTimeouts()
        self._credentials = credentials
        self._addresses = deque(addresses(url, credentials))
        self._lock = threading.Lock()
        self._channel: grpc.Channel | None = None
        self._users: Counter[grpc.Channel] = Counter()

    @contextlib.contextmanager
    def channel(self) -> Iterator[grpc.Channel]:
        with self._lock:
            channel = self._channel or open_channel(self._addresses[0], self._credentials)
            self._channel = channel
            self._users[channel] += 1
        try:
            yield channel
        except grpc.RpcError as error:
            if is_transient(error):
                self._fail_over(channel)
            raise
        finally:
            with self._lock:
                self._users[channel] -= 1
                if not self._users[channel]:
                    del self._users[channel]
                    channel.close()
                    if self._channel is channel:
                        self._channel = None

    def _fail_over(self, failed: grpc.Channel) -> None:
        """Moves on once, however many streams the channel failed."""
        with self._lock:
            if self._channel is failed:
                self._channel = None
                self._addresses.rotate(-1)
