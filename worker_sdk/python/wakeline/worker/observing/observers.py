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
from wakeline.worker.observing.deliveries import Batch, Deliverer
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
    ) -> None:
        super().__init__(connection, threading.Lock(), threading.Event())
        self.registered = False
        self.subscription = observer.subscription(consumer_id)
        self._app = app
        self._observer = observer
        self._deliverer = Deliverer(observer, app.registry.scopes, pool, self._bell.set)
        self._subscribed = False
        self._sent_at = -math.inf
        self._batch: Batch | None = None
        self._acknowledged = 0

    @property
    def delivering(self) -> bool:
        return self._batch is not None

    @property
    def busy(self) -> bool:
        """Whether the stream is open, or a cancelled delivery has yet to clean up."""
        return self.alive or self._deliverer.busy_on_loop

    def _take_requests(self) -> list[pb.ObserveRequest]:
        now = time.monotonic()
        if not self._subscribed:
            self._subscribed, self._sent_at = True, now
            return [pb.ObserveRequest(subscription=self.subscription)]
        request = self._acknowledge(self._batch) if self._batch else pb.ObserveRequest()
        if not request.ByteSize() and now < self._sent_at + self._interval():
            return []
        self._sent_at = now
        return [request]

    def _acknowledge(self, batch: Batch) -> pb.ObserveRequest:
        ended = batch.ended  # Read first: what is read after it is then final.
        handled, failure = batch.check()
        if ended or failure or self._ending.is_set():
            self._drop_batch()
        request = pb.ObserveRequest(handled=handled - self._acknowledged, failure=failure)
        self._acknowledged = handled
        return request

    def _interval(self) -> float:
        return (self._connection.lease_seconds or math.inf) / 3

    def _pause(self) -> float | None:
        """Until the next sign of life, or the earliest moment at which a delivery can time out."""
        now = time.monotonic()
        due = self._sent_at + self._interval()
        if batch := self._batch:
            due = min(due, batch.earliest_timeout())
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
                if self._ending.is_set():
                    return
                self._drop_batch()
                self._batch, self._acknowledged = Batch(self._observer, transitions), 0
                self._deliverer.start(self._batch)
        self._bell.set()

    def _reset(self) -> None:
        self._subscribed = False
        self._drop_batch()

    def _drop_batch(self) -> None:
        if self._batch:
            self._deliverer.drop(self._batch)
        self._batch = None
