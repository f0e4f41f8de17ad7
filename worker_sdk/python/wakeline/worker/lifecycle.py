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
from wakeline.worker.retirement import Retirement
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
# The process must end before another worker starts what it has just handed back.
_LAST_TICK_SECONDS = 0.002
# After the grace: for cancelled handlers to clean up, and then for the last verdicts.
_CLEANUP_SECONDS = 1.0
_HAND_BACK_SECONDS = 3.0
_BURST_PATIENCE_SECONDS = 10.0
# The broker ends an attempt one lease after its timeout, and a stuck handler must be dead by then.
# These are the parts of that lease for it to return, and then for the other jobs to finish.
_STUCK_AFTER_LEASES = 2 / 3
_STUCK_GRACE_LEASES = 1 / 6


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
        self._children = Children(target, app.url, options.recycling)
        self._shared = shared = SharedLedger(self._id, options.concurrency)
        self._dispatcher = dispatcher = Dispatcher(app.registry, shared, self._pool, self._children)
        self._consumers = [
            Consumer(connection, app, observer, self._id, self._pool, stop)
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
        self.retirement = None
        if options.recycling:
            self.retirement = Retirement(
                app.registry, options, shared, self._claims, self._consumers
            )
        self._logged_ready: bool | None = None
        self._grace = options.grace
        self._stuck = False
        self._drained = False
        self._exiting = False
        self._closed = threading.Event()
        self.on_worn_out: Callable[[float | None], None] | None = None
        """Set by an owner that can replace the process.

        If a handler is stuck, it is told the other jobs' grace. At a recycling, none is running.
        """

    @property
    def ready(self) -> bool:
        return self._connected and not self._stuck

    @property
    def _connected(self) -> bool:
        return not self._stop.is_set() and all(stream.connected for stream in self._greeted)

    @property
    def has_stuck_handlers(self) -> bool:
        with self._shared.lock:
            abandoned = self._shared.ledger.has_abandoned
        return abandoned or self._stuck or (self._drained and self._handlers_run())

    def hand_back(self) -> None:
        """Gives up the jobs whose handlers would not stop. The process must end right after."""
        self._exiting = True
        self._closed.wait(_HAND_BACK_SECONDS + 1)

    def run(self, outlived: Callable[[], None] | None = None) -> None:
        """Calls `outlived` if handlers run on after the grace.

        It then keeps their leases, until they return or `hand_back` is called.
        """
        try:
            self._work()
            self._stop.set()
            self._drain()
            if outlived and self._handlers_run():
                self._children.close()
                log.warning(
                    "a handler runs on; its work is handed back once it or the process ends"
                )
                outlived()
                self._wait(lambda: self._exiting or not self._handlers_run(), math.inf)
            self._report_the_rest()
        finally:
            for stream in self._streams:
                stream.close()
            self._declarer.close()
            self._children.close()
            self._pool.close()
            self._closed.set()
        if error := self.error():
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
        if not self._reach(lambda: self._connected, patience):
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
        while not self.error() and not self._stop.is_set():
            self._watch()
            self._look_for_stuck()
            if self.retirement and self.retirement.advance():
                if self.retirement.done and self.on_worn_out:
                    self.on_worn_out(None)
                    return False
            else:
                self._log_readiness()
                if condition():
                    return True
            self._stop.wait(tick)
        return False

    def _drain(self) -> None:
        shared, grace = self._shared, self._grace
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

        ends_at = time.monotonic() + grace
        self._wait(lambda: self._hurry.is_set() or self._settled(), grace)
        for attempt in shared.running():
            self._dispatcher.stop(attempt, StopReason.SHUTDOWN)
        for consumer in self._consumers:
            consumer.wind_down(cancel=True)
        # A blocking delivery cannot be cancelled, so it has what is left of the grace.
        left = ends_at - time.monotonic()
        self._wait(lambda: self._hurry.is_set() or not self._handlers_run(), left)
        self._wait(lambda: not self._handlers_run(), _CLEANUP_SECONDS)
        self._drained = True

    def _settled(self) -> bool:
        return not self._claims.alive and not self._shared.held()

    def _handlers_run(self) -> bool:
        return bool(self._shared.running()) or any(each.deliverer.busy for each in self._consumers)

    def _report_the_rest(self) -> None:
        shared = self._shared
        for attempt in shared.running():
            attempt.ask_to_stop(StopReason.SHUTDOWN)
            shared.abandon(outcomes.stopped(attempt))
        for consumer in self._consumers:
            consumer.finish()
        self._wait(
            lambda: self._settled() and not any(each.alive for each in self._consumers),
            _HAND_BACK_SECONDS,
            _LAST_TICK_SECONDS if self._exiting else _QUICK_TICK_SECONDS,
        )
        if held := shared.held():
            log.warning("the broker did not take %d outcome(s); those jobs will run again", held)

    def _wait(
        self, condition: Callable[[], bool], seconds: float, tick: float = _QUICK_TICK_SECONDS
    ) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._watch()
            time.sleep(tick)

    def _watch(self) -> None:
        now = time.monotonic()
        self._dispatcher.enforce_timeouts(now)
        self._dispatcher.settle_doubts(now)
        if silent := [stream for stream in self._streams if stream.is_silent(now)]:
            if not self._connection.stream_timeouts.went_silent_recently:
                log.warning("the broker at %s has gone silent; reconnecting", self._connection.url)
            self._connection.stream_timeouts.note_silence()
            for stream in silent:
                stream.give_up()

    def _look_for_stuck(self) -> None:
        attempt, since = self._dispatcher.earliest_timeout()
        what = str(attempt)
        for consumer in self._consumers:
            if (timeout := consumer.deliverer.times_out_at) < since:
                since, what = timeout, f"a delivery to observer {consumer.subscription.observer_id}"
        lease = self._connection.lease_seconds or math.inf
        was_stuck, self._stuck = self._stuck, time.monotonic() - since > lease * _STUCK_AFTER_LEASES
        if was_stuck or not self._stuck:
            return
        result = (
            "replacing this process"
            if self.on_worn_out
            else "the worker is not ready until it does"
        )
        log.error("%s is past its timeout and has not returned; %s", what, result)
        if self.on_worn_out:
            self._grace = min(self._grace, lease * _STUCK_GRACE_LEASES)
            self.on_worn_out(self._grace)
            self._stop.set()

    def _log_readiness(self) -> None:
        ready = self._connected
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

    def error(self) -> Exception | None:
        return next((stream.error for stream in self._vital if stream.error), self._declarer.error)
