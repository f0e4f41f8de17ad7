"""The Observe stream: consumes one named observer's transitions under its cursor's lease."""

import logging
import math
import threading
import time

from wakeline.app import App
from wakeline.declarations.definitions import ObserverDefinition
from wakeline.records.jobs import LostRange, Transition
from wakeline.v1 import observer_pb2 as pb
from wakeline.v1.observer_pb2_grpc import ObserverServiceStub
from wakeline.v1.types_pb2 import Failure
from wakeline.worker.observing.deliveries import Batch, Deliverer
from wakeline.worker.running.subprocesses import SIGNAL_LAG_SECONDS, SubprocessEndings
from wakeline.worker.running.threads import ThreadPool
from wakeline.worker.session.connection import WorkerConnection
from wakeline.worker.session.stream import Stream

log = logging.getLogger("wakeline.worker")


class Consumer(Stream[pb.ObserveRequest, pb.ObserveResponse]):
    """Made on the handlers' loop."""

    method = staticmethod(lambda channel: ObserverServiceStub(channel).Observe)

    def __init__(
        self,
        connection: WorkerConnection,
        app: App,
        observer: ObserverDefinition,
        consumer_id: str,
        pool: ThreadPool,
        stopping: threading.Event,
    ) -> None:
        super().__init__(connection, threading.Lock(), threading.Event())
        self.registered = False
        self.batches_done = 0
        self.subscription = observer.subscription(consumer_id, app.registry)
        self._app = app
        self._observer = observer
        self._stopping = stopping
        self._endings = SubprocessEndings()
        self._winding_down = False
        self.deliverer = Deliverer(observer, app.registry, pool, self._bell.set)
        self._subscribed = False
        self._sent_at = -math.inf
        self._batch: Batch | None = None
        self._acknowledged = 0
        # Where the batch failed. The broker hears of it once the delivery has returned.
        self._failed: tuple[int, Failure] | None = None
        self._doubted_until: float | None = None

    @property
    def delivering(self) -> bool:
        return self._batch is not None

    def wind_down(self, *, cancel: bool) -> None:
        """Takes no other batch, and gives up the cursor once no delivery is running."""
        with self._lock:
            self._winding_down = True
            if self._batch and cancel:
                self.deliverer.drop(self._batch)
        self._bell.set()

    def _take_requests(self) -> list[pb.ObserveRequest]:
        now = time.monotonic()
        if not self._subscribed:
            self._subscribed, self._sent_at = True, now
            return [pb.ObserveRequest(subscription=self.subscription)]
        request = self._acknowledge(self._batch) if self._batch else pb.ObserveRequest()
        if self._winding_down and not self.deliverer.busy:
            self.finish()
        if not request.ByteSize() and now < self._sent_at + self._interval():
            return []
        self._sent_at = now
        return [request]

    def _acknowledge(self, batch: Batch) -> pb.ObserveRequest:
        # Read first: what is read after it is then final.
        over = not self.deliverer.busy or self._ending.is_set()
        if self._failed is None and self._has_failed(batch):
            handled, failure = batch.check()
            if failure:
                self._failed = handled, failure
                self.deliverer.drop(batch)
        handled, failure = self._failed or (batch.current[0], None)
        if not over:
            failure = None
        elif failure or handled == len(batch.transitions) or self._ending.is_set():
            self._drop_batch()
            self.batches_done += 1
        request = pb.ObserveRequest(handled=handled - self._acknowledged, failure=failure)
        self._acknowledged = handled
        return request

    def _has_failed(self, batch: Batch) -> bool:
        """An error at a stop does not count: what stops the worker may have caused it."""
        now, subprocess_ended = time.monotonic(), self._endings.any_lately()
        if now >= batch.current[1]:
            return True
        if batch.error is None:
            return False
        if self._stopping.is_set():
            self._winding_down = True
            return False
        if self._doubted_until is None:
            self._doubted_until = now + (SIGNAL_LAG_SECONDS if subprocess_ended else 0)
        return now >= self._doubted_until

    def _interval(self) -> float:
        return (self._connection.lease_seconds or math.inf) / 3

    def _pause(self) -> float | None:
        """Until the next sign of life, or the earliest moment at which a delivery can time out."""
        now = time.monotonic()
        due = self._sent_at + self._interval()
        if (batch := self._batch) and not self._failed:
            due = min(due, batch.earliest_timeout(), self._doubted_until or math.inf)
        return None if due == math.inf else max(due - now, 0)

    def _receive(self, response: pb.ObserveResponse) -> None:
        self._connection.lease_seconds = response.lease_seconds
        self.registered = True
        if response.HasField("lost"):
            lost = LostRange.from_proto(response.lost)
            log.error("observer %s missed %s", self._observer.id, lost.description)
        if transitions := [Transition.from_proto(t, self._app) for t in response.transitions]:
            with self._lock:
                # A replay or a moved cursor gives old positions, which would not show a rewind.
                newest = max(self.subscription.last_position, transitions[-1].position)
                self.subscription.last_position = newest
                if self._winding_down or self._ending.is_set():
                    return
                self._drop_batch()
                self._batch = Batch(self._observer, transitions, response.last_attempts)
                self._acknowledged = 0
                self.deliverer.start(self._batch)
        self._bell.set()

    def _reset(self) -> None:
        self._subscribed = False
        self._drop_batch()

    def _drop_batch(self) -> None:
        if self._batch:
            self.deliverer.drop(self._batch)
        self._batch = self._failed = self._doubted_until = None
