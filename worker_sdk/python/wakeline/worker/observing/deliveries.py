"""Hands one batch of transitions to an observer, in order, in a worker or in a test."""

import asyncio
import contextlib
import contextvars
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from wakeline.declarations import propagation
from wakeline.declarations.definitions import ObserverDefinition, Registry
from wakeline.records.jobs import Transition
from wakeline.v1.types_pb2 import Failure
from wakeline.v1.worker_pb2 import Lease
from wakeline.worker import failures
from wakeline.worker.context import Stopped, StopReason, running_delivery
from wakeline.worker.error_events import despite_log_handlers, log_error_event
from wakeline.worker.failures import decisive
from wakeline.worker.running import executor_calls
from wakeline.worker.running.delivery import Delivery
from wakeline.worker.running.handlers import Handler, Invocation
from wakeline.worker.running.threads import ThreadPool, run_without_loop

log = logging.getLogger("wakeline.worker")


class Batch:
    """Only the deliverer writes `current` and `error`. Anyone may read them, or drop the batch."""

    def __init__(
        self,
        observer: ObserverDefinition,
        transitions: Sequence[Transition],
        last_attempts: int = 0,
    ) -> None:
        self.observer = observer
        self.transitions = transitions
        # How many of the first become dead deliveries if they fail.
        self._last_attempts = last_attempts
        # How many are handled, and when the next one times out. One value, to be read at once.
        self.current = (0, math.inf)
        # What the next one raised.
        self.error: BaseException | None = None
        # Where it failed. That is logged there, with what the scopes bound for logs.
        self.failed_in = contextvars.Context()
        self.ended = not transitions
        self.dropped = False
        self.task: asyncio.Task[None] | None = None
        # Awaits what a `def` returned.
        self.awaiting: asyncio.Task[Any] | None = None

    def earliest_timeout(self) -> float:
        """No delivery times out before this, whether or not it has begun."""
        return min(self.current[1], time.monotonic() + self.observer.timeout)

    def check(self) -> tuple[int, Failure | None]:
        """How many are handled, and why the next will not be. Logs the failure."""
        now, error, (handled, deadline) = time.monotonic(), self.error, self.current
        if now >= deadline:
            failure = failures.timed_out(self.observer.timeout)
        elif error is not None:
            failure = failures.describe(error)
        else:
            return handled, None
        self.failed_in.copy().run(self._log, handled, failure, error)
        return handled, failure

    def _log(self, handled: int, failure: Failure, error: BaseException | None) -> None:
        failed = self.transitions[handled]
        what = f"{self.observer.id} failed at position {failed.position} (job {failed.job_id})"
        if handled < self._last_attempts:
            text = failures.for_log(failure, traceback=False)
            template = "observer %s, which is now a dead delivery: %s"
            log_error_event(template, what, text, error=error, extra={})
        else:
            with despite_log_handlers():
                log.warning("observer %s: %s", what, failures.for_log(failure))


class _DeliveryCall(Invocation):
    def __init__(self, batch: Batch, transition: Transition, deadline: float) -> None:
        self.args = (transition,)
        self.transition = transition
        self._batch = batch
        self._deadline = deadline

    def describe(self) -> Lease:
        of = self.transition
        return Lease(
            job_id=of.job_id, name=of.name, queue=of.queue, key=of.key or "", attempt=of.attempt
        )

    def note_task(self, task: asyncio.Task[Any]) -> None:
        self._batch.awaiting = task
        if self._batch.dropped:
            task.cancel()

    def conclude(self, value: object, error: BaseException | None) -> BaseException | None:
        if error is not None:
            self._batch.failed_in = contextvars.copy_context()
        if time.monotonic() < self._deadline:
            return error if value is None else super().conclude(value, error)
        if error is not None and not isinstance(error, Exception | asyncio.CancelledError):
            return error  # It may be meant for a test, which the harness then ends.
        stopped = Stopped(StopReason.TIMEOUT)
        stopped.__cause__ = error
        return stopped


class Deliverer:
    """Made on the handlers' loop. Its public methods may be called from any thread."""

    def __init__(
        self,
        observer: ObserverDefinition,
        registry: Registry,
        pool: ThreadPool,
        ended: Callable[[], object],
    ) -> None:
        self._observer = observer
        self._handler = Handler(observer.function, registry.scopes)
        self._pool = pool
        self._ended = ended
        self._loop = asyncio.get_running_loop()
        self._context = propagation.context_without(registry.propagated)
        self._lock = threading.Lock()
        self._running: Batch | None = None
        self._held_back: Batch | None = None
        executor_calls.follow(self._loop)

    @property
    def busy(self) -> bool:
        """Whether a delivery is running, even one of a batch that was dropped."""
        return self._running is not None

    @property
    def times_out_at(self) -> float:
        """When the running delivery times out, or did."""
        return batch.current[1] if (batch := self._running) else math.inf

    def start(self, batch: Batch) -> None:
        """Call this once the previous batch has ended or been dropped. They never overlap."""
        with self._lock:
            if self._running:
                self._held_back = batch
                return
            self._running = batch
        self._launch(batch)

    def drop(self, batch: Batch) -> None:
        """Cancels an async delivery. A thread runs on, but begins no other."""
        batch.dropped = True
        task = batch.task if self._handler.is_async else batch.awaiting
        if task and not batch.ended:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(task.cancel)

    def _launch(self, batch: Batch) -> None:
        if self._handler.needs_loop:
            self._loop.call_soon_threadsafe(self._create_task, batch, context=self._context)
        else:
            self._pool.submit(self._deliver_in_thread, batch)

    def _end(self) -> None:
        with self._lock:
            batch, self._held_back = self._held_back, None
            self._running = batch = None if batch is None or batch.dropped else batch
        self._ended()
        if batch:
            self._launch(batch)

    def _create_task(self, batch: Batch) -> None:
        def end(_: object) -> None:
            if batch.dropped:
                executor_calls.after_those_of(batch, self._end)
            else:
                self._end()

        batch.task = self._loop.create_task(self._deliver_on_loop(batch))
        batch.task.add_done_callback(end)

    async def _deliver_on_loop(self, batch: Batch) -> None:
        executor_calls.owner.set(batch)
        while not (batch.ended or batch.dropped):
            with contextlib.suppress(asyncio.CancelledError):  # It may have cancelled itself.
                await asyncio.create_task(self._deliver(batch, self._pool))

    def _deliver_in_thread(self, batch: Batch) -> None:
        while not (batch.ended or batch.dropped):
            run_without_loop(self._deliver(batch, None), self._context)
        self._end()

    async def _deliver(self, batch: Batch, pool: ThreadPool | None) -> None:
        """Stops once a delivery leaves a variable set. A task for each would make observers lag."""
        clean, timeout = contextvars.copy_context(), self._observer.timeout
        while not (batch.ended or batch.dropped) and _is_current(clean):
            index, deadline = batch.current[0], time.monotonic() + timeout
            batch.current = (index, deadline)
            call = _DeliveryCall(batch, batch.transitions[index], deadline)
            token = running_delivery.set(Delivery(call.describe, call.transition, deadline))
            error = await self._handler.invoke(pool, call)
            running_delivery.reset(token)
            if error is not None:
                error = decisive(error)
            # One that ends late keeps its deadline, and so has timed out whatever it did.
            late = time.monotonic() >= deadline
            if not late:
                batch.current = (index + (error is None), math.inf)
            batch.error = error
            batch.ended = late or error is not None or index + 1 == len(batch.transitions)


def _is_current(context: contextvars.Context) -> bool:
    now = contextvars.copy_context()
    return len(now) == len(context) and all(now[each] is context[each] for each in context)
