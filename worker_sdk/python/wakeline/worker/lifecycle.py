"""One run of a worker, from registering its observers to handing back what is left.

It runs on a thread of its own, so timeouts and the grace hold while the loop is blocked.
"""

import logging
import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from wakeline.app import App
from wakeline.errors import BrokerUnavailable
from wakeline.worker.context import StopReason
from wakeline.worker.observing import burst
from wakeline.worker.observing.observers import Consumer
from wakeline.worker.options import Options
from wakeline.worker.running import outcomes
from wakeline.worker.running.children import Children
from wakeline.worker.running.dispatch import Dispatcher
from wakeline.worker.running.threads import ThreadPool
from wakeline.worker.session.claims import Claims, ImmediateClaims
from wakeline.worker.session.connection import WorkerConnection
from wakeline.worker.session.declarer import Declarer
from wakeline.worker.session.heartbeats import Heartbeats
from wakeline.worker.session.reports import Reports
from wakeline.worker.session.shared_ledger import SharedLedger
from wakeline.worker.session.stream import Stream

log = logging.getLogger("wakeline.worker")

_TICK_SECONDS = 0.1
_QUICK_TICK_SECONDS = 0.02
# After the grace: for cancelled handlers to clean up, and then for the last verdicts.
_CLEANUP_SECONDS = 1.0
_HAND_BACK_SECONDS = 3.0
_BURST_PATIENCE_SECONDS = 10.0


def _new_worker_id() -> str:
    return f"{socket.gethostname()[:64]}-{os.getpid()}-{secrets.token_hex(6)}"


class Lifecycle:
    """Made on the handlers' loop, inside the lifespans."""

    def __init__(
        self, app: App, options: Options, target: str, stop: threading.Event, hurry: threading.Event
    ) -> None:
        if not app.registry.jobs:
            options = replace(options, concurrency=0)
        self._id = _new_worker_id()
        self._options = options
        self._stop = stop
        self._hurry = hurry
        brokers = app.connection.for_worker()
        self._connection = connection = WorkerConnection(brokers.url, brokers.credentials)
        self._declarer = Declarer(brokers, app.registry)
        self._pool = ThreadPool()
        self._children = Children(target, app.url)
        self._shared = shared = SharedLedger(self._id, options.concurrency)
        self._dispatcher = dispatcher = Dispatcher(app.registry, shared, self._pool, self._children)
        self._consumers = [
            Consumer(connection, app, observer, self._id, self._pool)
            for observer in app.registry.observers.values()
        ]
        kind = ImmediateClaims if options.burst else Claims
        self._claims = kind(connection, shared, dispatcher, options.hello(self._id, app.registry))
        self._job_streams: list[Stream[Any, Any]] = []
        # The streams that the broker answers at once.
        self._greeted: list[Stream[Any, Any]] = [*self._consumers]
        if app.registry.jobs:
            self._job_streams = [
                Heartbeats(connection, shared, dispatcher),
                Reports(connection, shared, self._claims.hang_up),
                self._claims,
            ]
            self._greeted.append(self._claims)
        self._vital = [*self._consumers, *self._job_streams]
        # Without jobs, the Claim stream only shows the worker and its schedules to operators. The
        # worker does not depend on it, since its token may allow no more than observing.
        self._showing = [] if app.registry.jobs or options.burst else [self._claims]
        self._streams = [*self._vital, *self._showing]
        self._logged_ready: bool | None = None

    @property
    def ready(self) -> bool:
        return not self._stop.is_set() and all(stream.connected for stream in self._greeted)

    @property
    def has_stuck_handlers(self) -> bool:
        with self._shared.lock:
            return self._shared.ledger.has_abandoned

    def run(self) -> None:
        try:
            self._work()
            self._stop.set()
            self._drain()
        finally:
            for stream in self._streams:
                stream.close()
            self._declarer.close()
            self._children.close()
            self._pool.close()
        if error := self._error():
            raise error

    def _work(self) -> None:
        patience = _BURST_PATIENCE_SECONDS if self._options.burst else math.inf
        self._declarer.start()
        if not self._reach(lambda: self._declarer.done, patience):
            return
        for consumer in self._consumers:
            consumer.start()
        if not self._reach(lambda: all(each.registered for each in self._consumers), patience):
            return
        for stream in (*self._job_streams, *self._showing):
            stream.start()
        if not self._reach(lambda: self.ready, patience):
            return
        if not self._options.burst:
            self._work_until(lambda: False, _TICK_SECONDS)
        elif (
            not self._job_streams or self._work_until(lambda: self._claims.exhausted)
        ) and self._work_until(burst.CatchUp(self._connection, self._consumers).is_done):
            burst.log_what_waits(self._connection, self._options.queues)

    def _reach(self, condition: Callable[[], bool], patience: float) -> bool:
        deadline = time.monotonic() + patience
        if not self._work_until(lambda: condition() or time.monotonic() > deadline):
            return False
        if time.monotonic() > deadline and not self._stop.is_set() and not condition():
            raise BrokerUnavailable(self._problem() or f"{self._connection.url} does not answer")
        return True

    def _work_until(self, condition: Callable[[], bool], tick: float = _QUICK_TICK_SECONDS) -> bool:
        """Returns whether the condition was met before a stop or a fatal error."""
        while not self._error() and not self._stop.is_set():
            self._watch()
            self._log_readiness()
            if condition():
                return True
            self._stop.wait(tick)
        return False

    def _drain(self) -> None:
        shared, grace = self._shared, self._options.grace
        self._claims.finish()
        self._dispatcher.stopping = True
        for attempt in (running := shared.running()):
            attempt.ask_to_stop(StopReason.SHUTDOWN)
        if running:
            log.info(
                "stopping: %d running job(s) have %g s to finish; "
                "a second Ctrl-C or SIGTERM hands them back now",
                *(len(running), grace),
            )

        def settled() -> bool:
            return not self._claims.alive and not shared.held()

        self._wait(lambda: self._hurry.is_set() or settled(), grace)
        for attempt in shared.running():
            self._dispatcher.stop(attempt, StopReason.SHUTDOWN)
        for consumer in self._consumers:
            consumer.finish()
        self._wait(lambda: not shared.running(), _CLEANUP_SECONDS)
        for attempt in shared.running():
            shared.abandon(outcomes.stopped(attempt))
        self._wait(
            lambda: settled() and not any(each.busy for each in self._consumers), _HAND_BACK_SECONDS
        )
        if held := shared.held():
            log.warning("the broker did not take %d outcome(s); those jobs will run again", held)

    def _wait(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._watch()
            time.sleep(_QUICK_TICK_SECONDS)

    def _watch(self) -> None:
        now = time.monotonic()
        self._dispatcher.enforce_timeouts(now)
        if silent := [stream for stream in self._streams if stream.is_silent(now)]:
            if not self._connection.stream_timeouts.went_silent_recently:
                log.warning("the broker at %s has gone silent; reconnecting", self._connection.url)
            self._connection.stream_timeouts.note_silence()
            for stream in silent:
                stream.give_up()

    def _log_readiness(self) -> None:
        ready = self.ready
        if ready is self._logged_ready or self._stop.is_set():
            return
        if ready:
            log.info("worker %s is ready, connected to %s", self._id, self._connection.url)
        elif problem := self._problem():
            log.warning("worker %s is not ready, and keeps trying: %s", self._id, problem)
        else:
            return
        self._logged_ready = ready

    def _problem(self) -> str:
        broken = (stream.problem for stream in self._greeted if not stream.connected)
        return next(filter(None, broken), self._declarer.problem)

    def _error(self) -> Exception | None:
        return next((stream.error for stream in self._vital if stream.error), self._declarer.error)
