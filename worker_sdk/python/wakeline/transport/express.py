"""A stream for a blocking caller that enqueues often. It saves setting up a call for each job.

That is a tenth to a fifth of the time that a lone enqueue takes.

It is only a short cut: whenever it is taken, closed or broken, the caller makes an ordinary call,
which knows how to retry and what the errors mean. A stream keeps two of gRPC's threads busy, which
a fork does not survive, so it lives for a second at most and ends before any fork.
"""

import math
import threading
import time
from collections.abc import Iterator
from queue import Empty, SimpleQueue

import grpc

from wakeline.transport import greenlets
from wakeline.v1.job_pb2 import EnqueueRequest, EnqueueResponse, EnqueueStreamRequest
from wakeline.v1.job_pb2_grpc import JobServiceStub

_BUSY_SECONDS = 0.05
_LIFE_SECONDS = 1.0


class Express:
    def __init__(self, jobs: JobServiceStub, timeout: float) -> None:
        self._jobs = jobs
        self._timeout = timeout
        self._lock = threading.Lock()
        self._asked_at = -math.inf
        self._stream: _Stream | None = None

    def enqueue(self, request: EnqueueRequest) -> EnqueueResponse | None:
        """None means that the request may or may not have been stored: send it again."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            now, asked_at = time.monotonic(), self._asked_at
            self._asked_at = now
            if self._stream is None or now >= self._stream.ends_at:
                self._end()
                # Its queue may have been imported before a patch, and would block every greenlet.
                if now - asked_at > _BUSY_SECONDS or greenlets.patched_by():
                    return None
                self._stream = _Stream(self._jobs, self._timeout, now + _LIFE_SECONDS)
            response = None
            try:
                response = self._stream.ask(request)
            finally:
                if response is None:  # Also after an interrupt, or its answer would go to the next.
                    self._end()
            return response
        finally:
            self._lock.release()

    def close(self) -> None:
        """Ends the stream, unless a call is using it, and waits for its threads."""
        if self._lock.acquire(blocking=False):
            try:
                stream = self._stream
                self._end()
                if stream:
                    stream.join()
            finally:
                self._lock.release()

    def _end(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.end()


class _Stream:
    def __init__(self, jobs: JobServiceStub, timeout: float, ends_at: float) -> None:
        self.ends_at = ends_at
        self._requests: SimpleQueue[EnqueueStreamRequest | None] = SimpleQueue()
        before = set(threading.enumerate())
        self._call = jobs.EnqueueStream(_until(self._requests, ends_at + 0.1), timeout=timeout)
        self._threads = [t for t in set(threading.enumerate()) - before if t.daemon]

    def ask(self, request: EnqueueRequest) -> EnqueueResponse | None:
        self._requests.put(EnqueueStreamRequest(batch=request))
        try:
            return next((each.batch for each in self._call if each.HasField("batch")), None)
        except grpc.RpcError:
            return None

    def end(self) -> None:
        self._requests.put(None)
        self._call.cancel()

    def join(self) -> None:
        for thread in self._threads:
            thread.join(0.05)


def _until(
    requests: SimpleQueue[EnqueueStreamRequest | None], deadline: float
) -> Iterator[EnqueueStreamRequest]:
    try:
        while request := requests.get(timeout=max(0.0, deadline - time.monotonic())):
            yield request
    except Empty:
        return
