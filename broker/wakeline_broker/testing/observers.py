"""Delivers transitions to an app's observers, over the broker's own Observe stream."""

import asyncio
import inspect
import logging
import math
import time
from collections.abc import Callable, Sequence

import grpc

from wakeline import App, Transition
from wakeline.declarations.definitions import ObserverDefinition
from wakeline.v1 import observer_pb2 as pb
from wakeline.worker import failures
from wakeline_broker.shell.broker import Broker
from wakeline_broker.testing.attempts import ends_the_test
from wakeline_broker.testing.embedded import Aborted, EmbeddedBroker
from wakeline_broker.testing.hosts import Hosts
from wakeline_broker.testing.jobs import WORKER_ID

log = logging.getLogger("wakeline.worker")


class Timeout(TimeoutError):
    """Named as a worker names this failure."""


class Observers:
    """`failed` is given each exception that an observer raises, and may raise it."""

    def __init__(
        self,
        broker: EmbeddedBroker,
        app: App,
        hosts: Hosts,
        failed: Callable[[BaseException], None],
    ) -> None:
        # When a failed delivery is tried again, as `due` last learnt.
        self.next_due = math.inf
        self._broker = broker
        self._app = app
        self._hosts = hosts
        self._failed = failed
        self._busy: set[str] = set()

    def register(self) -> None:
        for observer in self._app.registry.observers.values():
            self._broker.exchange("Observe", _subscribe(observer))

    def due(self) -> list[ObserverDefinition]:
        """Those that may have something to be given now."""
        declared, now = self._app.registry.observers, self._broker.now

        async def find_idle(broker: Broker) -> set[str]:
            head, stored = (await broker.feed.bounds()).head, await broker.runtime.store.observers()
            self.next_due = min((o.retry_at for o in stored if o.retry_at > now), default=math.inf)
            waiting = (o for o in stored if o.position >= head or o.retry_at > now)
            return {o.id for o in waiting if not o.dead_deliveries}

        idle = self._broker.run(find_idle) if declared else set()
        return [each for id, each in declared.items() if id not in idle and id not in self._busy]

    async def deliver(self, observer: ObserverDefinition) -> bool:
        """Gives it one batch. False if there was none."""
        self._busy.add(observer.id)
        stream = self._broker.open("Observe")
        try:
            responses = self._broker.send(stream, _subscribe(observer))
            batch = [Transition.from_proto(t, self._app) for r in responses for t in r.transitions]
            handled, error = await self._hand_over(observer, batch)
            failure = None if error is None else failures.describe(error)
            self._broker.send(stream, pb.ObserveRequest(handled=handled, failure=failure))
            self._broker.send(stream, None)
        except Aborted as refusal:
            if refusal.code() is not grpc.StatusCode.ABORTED:
                raise
            return True  # Its cursor was moved meanwhile.
        except BaseException:
            self._broker.send(stream, None)
            raise
        finally:
            self._busy.discard(observer.id)
        if error is not None:
            log.warning("observer %s failed", observer.id, exc_info=error)
            self._failed(error)
        return bool(batch)

    async def _hand_over(
        self, observer: ObserverDefinition, batch: Sequence[Transition]
    ) -> tuple[int, BaseException | None]:
        """How many it handled, and why not the next."""

        async def call(transition: Transition) -> BaseException | None:
            is_async, began = inspect.iscoroutinefunction(observer.function), time.monotonic()
            fault = None
            try:
                async with asyncio.timeout(observer.timeout if is_async else None) as limit:
                    await self._hosts.call(observer.function, transition)
            except BaseException as error:
                fault = error
            # A worker does not wait for one that ignores its cancel, or that blocks the loop.
            late = is_async and (limit.expired() or time.monotonic() - began >= observer.timeout)
            if late and not ends_the_test(fault):
                return Timeout(failures.timed_out(observer.timeout).message)
            return fault

        for index, transition in enumerate(batch):
            context = await self._hosts.context()
            if (error := await asyncio.create_task(call(transition), context=context)) is not None:
                return index, error
        return len(batch), None


def _subscribe(observer: ObserverDefinition) -> pb.ObserveRequest:
    return pb.ObserveRequest(subscription=observer.subscription(WORKER_ID))
