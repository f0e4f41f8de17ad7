"""Starts each attempt where its handler belongs, and stops it as far as that place allows."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections.abc import Iterable
from functools import partial

from wakeline.declarations.definitions import Registry
from wakeline.v1.worker_pb2 import Outcome
from wakeline.worker import failures
from wakeline.worker.context import StopReason, running_job
from wakeline.worker.logs import fields_of
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.children import Children
from wakeline.worker.running.scopes import call_in_thread, call_on_loop
from wakeline.worker.running.shared_ledger import SharedLedger
from wakeline.worker.running.threads import ThreadPool
from wakeline.worker.running.traced import span_starter

log = logging.getLogger("wakeline.worker")


class Dispatcher:
    """Made on the handlers' loop. Its public methods may be called from any thread."""

    def __init__(
        self, registry: Registry, shared: SharedLedger, pool: ThreadPool, children: Children
    ) -> None:
        self._jobs = dict(registry.jobs)
        self._scopes = tuple(registry.scopes)
        self._shared = shared
        self._pool = pool
        self._children = children
        self._loop = asyncio.get_running_loop()
        # Each attempt starts from a copy, so it sees the variables that the lifespans set.
        self._context = contextvars.copy_context()
        self._deadlines: dict[Attempt, float] = {}
        self._stopping = False
        self._start_span = span_starter()

    def start(self, attempts: Iterable[Attempt]) -> None:
        """Wakes the loop once for the batch, and not at all for plain thread handlers."""
        on_loop = []
        for attempt in attempts:
            executor = self._jobs[attempt.name].executor
            if self._stopping:
                attempt.ask_to_stop(StopReason.SHUTDOWN)
                self._shared.finish(attempt.stopped())
            elif executor == "process":
                self._pool.submit(self._run_in_child, attempt)
            elif executor == "loop" or self._scopes:
                on_loop.append(attempt)
            else:
                self._pool.submit(self._run_in_thread, attempt)
        if on_loop:
            self._loop.call_soon_threadsafe(self._create_tasks, on_loop, context=self._context)

    def announce_shutdown(self) -> None:
        """Tells the handlers that ask, and hands back every lease that arrives from now on."""
        self._stopping = True
        for attempt in self._shared.running():
            attempt.ask_to_stop(StopReason.SHUTDOWN)

    def stop(self, attempt: Attempt, reason: StopReason) -> None:
        attempt.ask_to_stop(reason)
        executor = self._jobs[attempt.name].executor
        if executor == "thread" and reason in (StopReason.TIMEOUT, StopReason.SHUTDOWN):
            # A thread cannot be stopped, so the attempt ends without it.
            self._shared.abandon(attempt.stopped())
        if attempt.interrupted:
            return
        attempt.interrupted = True
        level = logging.INFO if reason in ("cancel", "shutdown") else logging.WARNING
        log.log(
            level, "stopping %s: %s", attempt, reason.replace("_", " "), extra=fields_of(attempt)
        )
        if executor == "loop":
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(attempt.cancel_task)

    def enforce_timeouts(self, now: float) -> None:
        for attempt, deadline in self._deadlines.copy().items():
            if deadline <= now and self._deadlines.pop(attempt, None) is not None:
                self.stop(attempt, StopReason.TIMEOUT)

    def _create_tasks(self, attempts: list[Attempt]) -> None:
        create_task, run = self._loop.create_task, self._run_on_loop
        for attempt in attempts:
            attempt.task = create_task(run(attempt))

    async def _run_on_loop(self, attempt: Attempt) -> None:
        job = self._jobs[attempt.name]
        running_job.set(attempt)
        span = self._start_span(attempt.lease) if self._start_span else None
        try:
            arguments = attempt.begin(job)
            if attempt.lease.timeout_seconds:
                self._start_clock(attempt)
            if not self._scopes:
                value = await job.function(**arguments)
            elif job.executor == "loop":
                value = await call_on_loop(self._scopes, partial(job.function, **arguments))
            else:
                call = partial(job.function, **arguments)
                value = await call_in_thread(self._scopes, call, self._pool)
            outcome = attempt.returned(job, value)
        except BaseException as error:
            outcome = attempt.raised(error)
        attempt.task = None
        if span:
            span.end(outcome)
        self._finish(attempt, outcome)

    def _run_in_thread(self, attempt: Attempt) -> None:
        self._context.copy().run(self._call_handler, attempt)

    def _call_handler(self, attempt: Attempt) -> None:
        job = self._jobs[attempt.name]
        running_job.set(attempt)
        span = self._start_span(attempt.lease) if self._start_span else None
        try:
            arguments = attempt.begin(job)
            if attempt.lease.timeout_seconds:
                self._start_clock(attempt)
            outcome = attempt.returned(job, job.function(**arguments))
        except BaseException as error:
            outcome = attempt.raised(error)
        if span:
            span.end(outcome)
        self._finish(attempt, outcome)

    def _run_in_child(self, attempt: Attempt) -> None:
        try:
            outcome = self._children.run(attempt, self._shared, partial(self._start_clock, attempt))
        except Exception as error:
            outcome = attempt.failed(failures.describe(error))
        self._finish(attempt, outcome)

    def _start_clock(self, attempt: Attempt) -> None:
        if timeout := attempt.lease.timeout_seconds:
            self._deadlines[attempt] = time.monotonic() + timeout

    def _finish(self, attempt: Attempt, outcome: Outcome) -> None:
        if self._deadlines:
            self._deadlines.pop(attempt, None)
        self._shared.finish(outcome)
