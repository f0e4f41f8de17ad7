"""The end of a burst: lets the observers see its transitions, and says what still waits."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import grpc

from wakeline.v1 import admin_pb2 as pb
from wakeline.v1 import queue_pb2
from wakeline.v1.admin_pb2_grpc import AdminServiceStub
from wakeline.v1.queue_pb2_grpc import QueueServiceStub
from wakeline.worker.observing.observers import Consumer
from wakeline.worker.session.connection import WorkerConnection

log = logging.getLogger("wakeline.worker")

_CALL_SECONDS = 5.0
# The stored cursor may trail transitions that did not match, so a quiet stream counts too.
_QUIET_SECONDS = 2.0


class CatchUp:
    """Follows this worker's observers to where the feed ended when it was first asked."""

    def __init__(self, connection: WorkerConnection, consumers: Sequence[Consumer]) -> None:
        self._connection = connection
        self._consumers = {consumer.subscription.observer_id: consumer for consumer in consumers}
        self._ends: dict[str, int] = {}
        self._busy_at = time.monotonic()

    def is_done(self) -> bool:
        now = time.monotonic()
        if any(consumer.delivering for consumer in self._consumers.values()):
            self._busy_at = now
        if not self._consumers or now - self._busy_at > _QUIET_SECONDS:
            return True
        request = pb.ListObserversRequest()
        try:
            pages = _pages(self._connection, lambda on: AdminServiceStub(on).ListObservers, request)
            behind = [each for page in pages for each in page.observers if self._is_behind(each)]
        except grpc.RpcError:
            return False
        return not behind

    def _is_behind(self, observer: pb.Observer) -> bool:
        """Neither one that is in a retry's backoff nor one that another worker holds counts."""
        consumer = self._consumers.get(observer.id)
        if not consumer or observer.consumer_id not in ("", consumer.subscription.consumer_id):
            return False
        end = self._ends.setdefault(observer.id, observer.head)
        return observer.position < end and not observer.failures


def log_what_waits(connection: WorkerConnection, queues: Collection[str]) -> None:
    request = queue_pb2.ListQueuesRequest()
    pages = _pages(connection, lambda on: QueueServiceStub(on).ListQueues, request)
    try:
        waiting = [
            f"{count:,} in {queue.name}"
            for page in pages
            for queue in page.queues
            if (count := queue.scheduled + queue.awaiting_parent)
            and (not queues or queue.name in queues)
        ]
    except grpc.RpcError as error:
        log.warning("burst finished; cannot tell what still waits: %s", error.details())
        return
    if waiting:
        log.info("burst finished; still waiting, not due or for others: %s", ", ".join(waiting))
    elif queues:
        log.info("burst finished; nothing waits in %s", ", ".join(queues))
    else:
        log.info("burst finished; nothing waits in any queue")


def _pages(
    connection: WorkerConnection, method: Callable[[grpc.Channel], Any], request: Any
) -> Iterator[Any]:
    with connection.channel() as channel:
        while True:
            yield (page := method(channel)(request, timeout=_CALL_SECONDS))
            if not page.next_cursor:
                return
            request.cursor = page.next_cursor
