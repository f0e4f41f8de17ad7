"""Runs attempts in this process, whether it is a worker, a worker's child or a test."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

from wakeline import tracing
from wakeline.client.jobs import blocking
from wakeline.codec import keyring
from wakeline.declarations import propagation
from wakeline.declarations.definitions import Registry
from wakeline.transport import procedures
from wakeline.v1.worker_pb2 import Outcome
from wakeline.worker import failures
from wakeline.worker.context import running_job
from wakeline.worker.journal.link import JobSetup
from wakeline.worker.running import log_capture, outcomes
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.batch_call import BatchCall
from wakeline.worker.running.batch_outcomes import BatchInvocation
from wakeline.worker.running.exits import plain_task_starter
from wakeline.worker.running.handlers import Handler
from wakeline.worker.running.threads import ThreadPool, run_without_loop


class Runner:
    """Made on the handlers' loop. Its public methods may be called from any thread.

    `start_clock` is called just before a handler with a timeout, and `finish` once for an attempt.
    """

    def __init__(
        self,
        registry: Registry,
        pool: ThreadPool,
        start_clock: Callable[[Attempt], None],
        finish: Callable[[Attempt, Outcome], None],
    ) -> None:
        jobs = registry.jobs.items()
        self._signatures = {name: job.signature for name, job in jobs}
        self._handlers = {
            name: Handler(job.function, registry.scopes, job.executor == "loop")
            for name, job in jobs
        }
        key = registry.encryption_key
        self._setups = {
            name: JobSetup(
                job.signature.codec, registry.propagated, registry.client, key, registry.keeps_logs
            )
            for name, job in jobs
        }
        if registry.keeps_logs:
            log_capture.start()
        self._pool = pool
        self._start_clock = start_clock
        self._finish = finish
        self._loop = asyncio.get_running_loop()
        self._on_loop = blocking.attempts_on(self._loop)
        # Each attempt starts from a copy, so it sees the variables that the lifespans set.
        self._context = propagation.context_without(registry.propagated)
        self._propagated = registry.propagated
        self._start_span = None
        if tracing.is_on():
            from wakeline.tracing.spans import Process

            self._start_span = Process

    def needs_loop(self, attempt: Attempt) -> bool:
        return self._handlers[attempt.job_name].needs_loop

    def start(self, attempts: Iterable[Attempt]) -> None:
        """Wakes the loop once for the batch, and not at all for plain thread handlers."""
        on_loop = []
        for attempt in attempts:
            if self._handlers[attempt.job_name].needs_loop:
                on_loop.append(attempt)
            else:
                self._pool.submit(self._run_in_thread, attempt)
        if on_loop:
            self._on_loop.update(on_loop)
            self._loop.call_soon_threadsafe(self._create_tasks, on_loop, context=self._context)

    def cancel(self, attempt: Attempt) -> None:
        """Does nothing to a `def` until it returns an awaitable: a thread cannot be stopped."""
        if self._handlers[attempt.job_name].is_async or attempt.awaiting:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(attempt.cancel_task)

    def _create_tasks(self, attempts: list[Attempt]) -> None:
        start_task = plain_task_starter(self._loop)
        for attempt in attempts:
            attempt.task = start_task(self._run(attempt, self._pool))

    def _run_in_thread(self, attempt: Attempt) -> None:
        run_without_loop(self._run(attempt, None), self._context)

    async def _run(self, attempt: Attempt, pool: ThreadPool | None) -> None:
        """One attempt, from its lease to its outcome."""
        running_job.set(attempt)
        lease, name = attempt.lease, attempt.job_name
        attempt.setup, attempt.on_abandon = self._setups[name], self._abandon
        if lease.encoding or type(attempt) is BatchCall:
            _set_up_in_kind(attempt, attempt.setup)
        if self._propagated:
            propagation.restore(self._propagated, lease.origin.headers)
        span = self._start_span(lease) if self._start_span else None
        if span and type(attempt) is BatchCall:
            span.add_items(item.lease for item in attempt.items)
        try:
            if attempt.reason:
                outcome = outcomes.stopped(attempt)
            else:
                handler = self._handlers[name]
                invocation = BatchInvocation if type(attempt) is BatchCall else outcomes.AttemptCall
                call = invocation(attempt, self._signatures[name], handler.is_async)
                attempt.before_call(call.kwargs)
                if lease.timeout_seconds:
                    self._start_clock(attempt)
                outcome = call.outcome(await handler.invoke(pool, call))
        except BaseException as error:  # As for a Snooze whose delay is no number.
            attempt.note_error(error)
            outcome = outcomes.failed(attempt, failures.describe(error), error=error)
        attempt.task = None
        if journal := attempt.journal:
            closing = journal.close(outlast_calls=self._handlers[name].is_async)
            if pool:
                await procedures.arun(closing)
            else:
                procedures.run(closing)
            if journal.output_lost:  # The job must run again, to emit it.
                outcome = outcomes.stopped(attempt)
        if pool:
            self._on_loop.discard(attempt)
        if span:
            span.end(outcome)
        if not journal or _is_first_to_conclude(attempt):
            self._finish(attempt, outcome)

    def _abandon(self, attempt: Attempt) -> procedures.Procedure[None]:
        assert attempt.journal
        yield from attempt.journal.close(outlast_calls=self._handlers[attempt.job_name].is_async)
        if _is_first_to_conclude(attempt):
            attempt.abandoned, outcome = True, outcomes.abandoned(attempt)
            if attempt.journal.output_lost:
                outcome = outcomes.stopped(attempt)
            self._on_loop.discard(attempt)
            self._finish(attempt, outcome)


def _set_up_in_kind(attempt: Attempt, setup: JobSetup) -> None:
    """An app with no key of its own can read with its process's, and must not answer in the clear.

    A batch's log lines may quote any item, so they are encrypted if one of those is.
    """
    attempt.setup = setup
    if type(attempt) is BatchCall:
        for item in attempt.items:
            _set_up_in_kind(item, setup)
            if item.setup.encryption_key:
                attempt.setup = item.setup
    elif not setup.encryption_key and (key := keyring.key_of(attempt.lease.encoding)):
        attempt.setup = setup._replace(encryption_key=key)


def _is_first_to_conclude(attempt: Attempt) -> bool:
    """A handler may still end after one of its tasks has had the attempt abandoned."""
    assert attempt.journal
    with attempt.journal.lock:
        first, attempt.concluded = not attempt.concluded, True
    return first
