"""Starts each attempt in this process or in a child, and stops it as far as that place allows."""

import logging
import time
from collections.abc import Iterable
from functools import partial
from typing import Protocol

from wakeline.declarations.definitions import Registry
from wakeline.v1.worker_pb2 import Outcome
from wakeline.worker import failures
from wakeline.worker.context import StopReason, Uplink
from wakeline.worker.logs import fields_of
from wakeline.worker.running import outcomes
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.children import Children
from wakeline.worker.running.runner import Runner
from wakeline.worker.running.threads import ThreadPool

log = logging.getLogger("wakeline.worker")


class Reporter(Uplink, Protocol):
    """Takes outcomes, from any thread. The first one for a lease counts."""

    def finish(self, outcome: Outcome) -> None:
        """The handler has ended."""

    def abandon(self, outcome: Outcome) -> None:
        """The attempt ends, although its handler may run on."""


class Dispatcher:
    """Made on the handlers' loop. Its public methods may be called from any thread.

    Without `children`, process handlers run in this process like the others.
    """

    def __init__(
        self, registry: Registry, reporter: Reporter, pool: ThreadPool, children: Children | None
    ) -> None:
        self._executors = {name: job.executor for name, job in registry.jobs.items()}
        self._reporter = reporter
        self._pool = pool
        self._children = children
        self._runner = Runner(registry, pool, self._start_clock, self._finish)
        self._deadlines: dict[Attempt, float] = {}
        # Once set, every lease that arrives is handed back.
        self.stopping = False

    def start(self, attempts: Iterable[Attempt]) -> None:
        here = []
        for attempt in attempts:
            if self.stopping:
                attempt.ask_to_stop(StopReason.SHUTDOWN)
                self._reporter.finish(outcomes.stopped(attempt))
            elif self._children and self._executors[attempt.name] == "process":
                self._pool.submit(partial(self._run_in_child, self._children), attempt)
            else:
                here.append(attempt)
        self._runner.start(here)

    def stop(self, attempt: Attempt, reason: StopReason) -> None:
        attempt.ask_to_stop(reason)
        if self._ends_without_handler(attempt, reason):
            self._reporter.abandon(outcomes.stopped(attempt))
        if attempt.interrupted:
            return
        attempt.interrupted = True  # A child is killed for this.
        level = logging.INFO if reason in ("cancel", "shutdown") else logging.WARNING
        log.log(
            level, "stopping %s: %s", attempt, reason.replace("_", " "), extra=fields_of(attempt)
        )
        self._runner.cancel(attempt)

    def enforce_timeouts(self, now: float) -> None:
        for attempt, deadline in self._deadlines.copy().items():
            if deadline <= now and self._deadlines.pop(attempt, None) is not None:
                self.stop(attempt, StopReason.TIMEOUT)

    def _ends_without_handler(self, attempt: Attempt, reason: StopReason) -> bool:
        """A thread cannot be stopped, and a process handler that has no child cannot be killed."""
        executor = self._executors[attempt.name]
        if executor == "thread":
            return reason in (StopReason.TIMEOUT, StopReason.SHUTDOWN)
        return executor == "process" and self._children is None

    def _run_in_child(self, children: Children, attempt: Attempt) -> None:
        try:
            outcome = children.run(attempt, self._reporter, partial(self._start_clock, attempt))
        except Exception as error:
            outcome = outcomes.failed(attempt, failures.describe(error))
        self._finish(attempt, outcome)

    def _start_clock(self, attempt: Attempt) -> None:
        self._deadlines[attempt] = time.monotonic() + attempt.lease.timeout_seconds

    def _finish(self, attempt: Attempt, outcome: Outcome) -> None:
        if self._deadlines:
            self._deadlines.pop(attempt, None)
        self._reporter.finish(outcome)
