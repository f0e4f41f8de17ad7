"""Delivers transitions to an app's observers, over the broker's own Observe stream."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

import grpc

from wakeline import App, Transition
from wakeline.declarations.definitions import ObserverDefinition
from wakeline.v1 import observer_pb2 as pb
from wakeline.worker.observing.deliveries import Batch, Deliverer
from wakeline.worker.running.threads import uncancellable
from wakeline_broker.shell.broker import Broker
from wakeline_broker.testing.attempts import ends_the_test
from wakeline_broker.testing.embedded import Aborted, EmbeddedBroker
from wakeline_broker.testing.jobs import WORKER_ID
from wakeline_broker.testing.runtime import AppRuntime


class Timeout(TimeoutError):
    """Named as a worker names this failure."""


class ObserverRunner:
    """`failed` is given each exception that an observer raises, and may raise it."""

    def __init__(
        self,
        broker: EmbeddedBroker,
        app: App,
        runtime: AppRuntime,
        failed: Callable[[BaseException], None],
    ) -> None:
        # When a failed delivery is tried again, as `due` last learnt.
        self.next_due = math.inf
        self._broker = broker
        self._app = app
        self._runtime = runtime
        self._failed = failed
        self._busy: set[str] = set()

    def register(self) -> None:
        for observer in self._app.registry.observers.values():
            self._broker.exchange("Observe", _subscribe(observer, self._app))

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
            responses = self._broker.send(stream, _subscribe(observer, self._app))
            given = [Transition.from_proto(t, self._app) for r in responses for t in r.transitions]
            await self._hand_over(batch := Batch(observer, given))
            handled, failure = batch.check()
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
        if failure and time.monotonic() >= batch.current[1] and not ends_the_test(batch.error):
            self._failed(Timeout(failure.message))
        elif batch.error is not None:
            self._failed(batch.error)
        return bool(given)

    async def _hand_over(self, batch: Batch) -> None:
        """Has the worker's own deliverer do it, and waits for it even if a worker would not."""
        ended, observer = uncancellable(), batch.observer
        context, pool = self._runtime.place_for(observer.function)
        deliverer = context.run(
            Deliverer, observer, self._app.registry, pool, lambda: ended.set_result(None)
        )
        deliverer.start(batch)
        waiting = asyncio.wrap_future(ended)
        with suppress(asyncio.CancelledError):  # The driver passes it on.
            while not waiting.done() and (left := batch.earliest_timeout() - time.monotonic()) > 0:
                await asyncio.wait([waiting], timeout=left)
        deliverer.drop(batch)
        await waiting


def _subscribe(observer: ObserverDefinition, app: App) -> pb.ObserveRequest:
    return pb.ObserveRequest(subscription=observer.subscription(WORKER_ID, app.registry))
