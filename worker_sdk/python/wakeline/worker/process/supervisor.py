"""Keeps several worker processes running, and stops them together."""

import contextlib
import ctypes
import logging
import multiprocessing
import os
import sys
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.sharedctypes import RawValue

from wakeline.errors import WakelineError
from wakeline.transport.backoff import Backoff
from wakeline.worker import logs
from wakeline.worker.lifecycle import Lifecycle
from wakeline.worker.loading import load_app
from wakeline.worker.options import Options
from wakeline.worker.process import signals
from wakeline.worker.process.worker_process import EXIT_SECONDS, STUCK_SECONDS, WorkerProcess
from wakeline.worker.running import stop_signals
from wakeline.worker.running.children import describe_exit

log = logging.getLogger("wakeline.worker")

_TICK_SECONDS = 0.1
# The exit status with which a worker process asks for a successor.
_REPLACE_ME = os.EX_TEMPFAIL
_restart_delays = partial(Backoff, 0.5, 30.0, jitter=False)


class _Health(ctypes.Structure):
    """A child writes these, in memory that it shares with the supervisor."""

    _fields_ = (
        ("started", ctypes.c_bool),
        ("ready", ctypes.c_bool),
        ("turned_at", ctypes.c_double),
        # A `Succession`. The supervisor writes the first.
        ("slots_of_predecessors", ctypes.c_int),
        ("running", ctypes.c_int),
        ("wants_successor", ctypes.c_bool),
    )


@dataclass(eq=False)
class _Supervised:
    """One worker process, across its restarts."""

    child: tuple[BaseProcess, Connection] | None = None
    starts_at: float = 0.0
    backoff: Backoff = field(default_factory=_restart_delays)
    health: _Health = field(default_factory=lambda: RawValue(_Health))
    # Recycled processes that are still finishing long jobs, in some of this one's slots.
    predecessors: list["_Supervised"] = field(default_factory=list)
    has_successor: bool = False


class Supervisor:
    """Orders travel by pipe, since a signal to the whole group reaches the children too."""

    def __init__(self, target: str, url: str, options: Options, processes: int) -> None:
        self._arguments = (target, url, options, logs.settings())
        self._options = options
        self._supervised = [_Supervised() for _ in range(processes)]
        self._lock = threading.Lock()
        self._kill_at: float | None = None  # Set once stopping.
        self._status = 0
        self._refusal: str | None = None

    @property
    def live(self) -> bool:
        """A child that died is restarted, so only one that is stuck counts against this."""
        since = time.monotonic() - STUCK_SECONDS
        return not any(0 < worker.health.turned_at < since for worker in self._supervised)

    @property
    def ready(self) -> bool:
        all_ready = all(
            worker.health.ready for worker in self._supervised if not worker.has_successor
        )
        return self._kill_at is None and all_ready and self.live

    def stop(self, now: bool) -> None:
        with self._lock:
            self._order_stop(now)

    def run(self) -> int:
        """Raises WakelineError if a child meets an error that no restart would mend."""
        while self._supervised:
            with self._lock:
                self._arrange_successions()
                self._supervised = [worker for worker in self._supervised if self._check(worker)]
            time.sleep(_TICK_SECONDS)
        if self._refusal:
            raise WakelineError(self._refusal)
        return self._status

    def _order_stop(self, now: bool) -> None:
        self._kill_at = time.monotonic() + (0 if now else self._options.grace) + EXIT_SECONDS + 1
        for worker in self._supervised:
            if worker.child:
                with contextlib.suppress(OSError):
                    worker.child[1].send(now)

    def _arrange_successions(self) -> None:
        for worker in self._supervised:  # Those added are visited too.
            worker.predecessors = [each for each in worker.predecessors if each.child]
            worker.health.slots_of_predecessors = sum(
                each.health.running for each in worker.predecessors
            )
            if worker.child and worker.health.wants_successor and not worker.has_successor:
                worker.has_successor = True
                self._supervised.append(_Supervised(predecessors=[*worker.predecessors, worker]))

    def _check(self, worker: _Supervised) -> bool:
        """Returns whether the worker is still needed."""
        now = time.monotonic()
        if worker.child is None:
            if self._kill_at is None and now >= worker.starts_at:
                worker.child = self._spawn(worker.health)
            return self._kill_at is None
        process, orders = worker.child
        if (status := process.exitcode) is None:
            if self._kill_at is not None and now > self._kill_at:
                process.kill()
            return True
        worker.child = None
        worker.health.ready, worker.health.turned_at = False, 0
        with orders, contextlib.suppress(EOFError, OSError):
            if orders.poll():
                self._refusal = orders.recv()
                self._order_stop(now=False)
        worker.health.wants_successor = False
        if self._options.burst and not any(
            worker in each.predecessors for each in self._supervised
        ):
            # Its successor found no more work, but its own last jobs may have made some.
            worker.has_successor = False
        if worker.has_successor and status != _REPLACE_ME and self._kill_at is None:
            log.warning("worker process %d %s", process.pid, describe_exit(status))
        if worker.has_successor:
            return False
        if status == _REPLACE_ME and worker.health.started:
            worker.backoff.reset()
            worker.health.started = False
            return self._check(worker)
        if self._kill_at is not None or (self._options.burst and status == 0):
            self._status = self._status or int(status != 0)
            return False
        if worker.health.started:
            # A job may have killed it. The broker needs several such deaths to find out which,
            # and all other work waits for the restarts.
            worker.backoff.reset()
            worker.health.started = False
        ending, delay = describe_exit(status), worker.backoff.next_delay()
        log.warning("worker process %d %s; restarting in %g s", process.pid, ending, delay)
        worker.starts_at = now + delay
        return True

    def _spawn(self, health: _Health) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        resource_tracker.ensure_running()  # Its first start would undo the signal mask.
        with theirs, stop_signals.held_back():
            process = context.Process(target=_work, args=(theirs, health, *self._arguments))
            process.start()
        return process, ours


def _work(
    orders: Connection,
    health: _Health,
    target: str,
    url: str,
    options: Options,
    log_settings: logs.LogSettings,
) -> None:
    stop_signals.disregard()  # While the app loads, the supervisor's order waits in the pipe.
    multiprocessing.set_start_method(
        None, force=True
    )  # How this one began is not the app's choice.
    with logs.inherited(log_settings):
        app = load_app(target, url=url)

    def note_start(lifecycle: Lifecycle) -> None:
        health.started = True
        if lifecycle.retirement:
            lifecycle.retirement.succession = health

    worker = WorkerProcess(app, target, options, partial(os._exit, _REPLACE_ME), note_start)

    def obey() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                health.ready, health.turned_at = worker.ready, worker.turned_at
                if orders.poll(_TICK_SECONDS):
                    worker.stop(orders.recv())
        worker.stop(now=True)  # The supervisor is dead.

    threading.Thread(target=obey, name="wakeline-orders", daemon=True).start()
    try:
        with signals.on_signals(lambda again: worker.stop(now=False)):
            worker.run()
    except WakelineError as error:
        with contextlib.suppress(OSError):
            orders.send(str(error))
    else:
        if worker.needs_replacing:
            sys.exit(_REPLACE_ME)
