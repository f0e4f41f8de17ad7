"""Hands one batch of transitions to an observer, in order."""

import asyncio
import contextlib
import contextvars
import inspect
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from wakeline.declarations.definitions import ContextFactory, ObserverDefinition
from wakeline.records.jobs import Transition
from wakeline.v1.types_pb2 import Failure
from wakeline.worker import failures
from wakeline.worker.running.scopes import call_in_thread, call_on_loop, isolated
from wakeline.worker.running.threads import ThreadPool

log = logging.getLogger("wakeline.worker")

# A delivery that cannot be stopped outlives its timeout, and keeps its thread and its batch.
_MOST_RUNNING = 32


class Batch:
    """Only the deliverer writes `current` and `ending`. Anyone may read them, or drop the batch."""

    def __init__(self, transitions: Sequence[Transition]) -> None:
        self.transitions = transitions
        # The index of the delivery in progress, and when it began. All before it are handled.
        self.current = (0, math.inf)
        # How many were handled in the end, and why the next was not.
        self.ending: tuple[int, Failure | None] | None = None
        self.dropped = False
        self.task: asyncio.Task[None] | None = None


class Deliverer:
    """Made on the handlers' loop. Its public methods may be called from any thread."""

    def __init__(
        self,
        observer: ObserverDefinition,
        scopes: Sequence[ContextFactory],
        pool: ThreadPool,
        ended: Callable[[], None],
    ) -> None:
        self._id = observer.id
        self._function = observer.function
        self._is_async = inspect.iscoroutinefunction(observer.function)
        self._scopes = tuple(scopes)
        self._pool = pool
        self._ended = ended
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = threading.Lock()
        self._running = 0
        self._held_back: Batch | None = None

    @property
    def busy_on_loop(self) -> bool:
        return self._is_async and bool(self._tasks)

    def start(self, batch: Batch) -> None:
        """Call this once the previous batch has ended or been dropped."""
        with self._lock:
            if self._running == _MOST_RUNNING:
                self._held_back = batch
                message = "observer %s has %d deliveries stuck, and waits for one to return"
                log.warning(message, self._id, self._running)
                return
            self._running += 1
        self._launch(batch)

    def drop(self, batch: Batch) -> None:
        """Cancels an async delivery. A thread runs on, but begins no other."""
        batch.dropped = True
        if self._is_async and batch.task:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(batch.task.cancel)

    def _launch(self, batch: Batch) -> None:
        if self._is_async or self._scopes:
            self._loop.call_soon_threadsafe(self._create_task, batch, context=self._context)
        else:
            self._pool.submit(self._deliver_in_thread, batch)

    def _make_room(self) -> None:
        with self._lock:
            batch, self._held_back = self._held_back, None
            if batch is None or batch.dropped:
                self._running -= 1
                return
        self._launch(batch)

    def _create_task(self, batch: Batch) -> None:
        batch.task = self._loop.create_task(self._deliver_on_loop(batch))
        self._tasks.add(batch.task)
        batch.task.add_done_callback(self._tasks.discard)
        batch.task.add_done_callback(lambda _: self._make_room())

    async def _deliver_on_loop(self, batch: Batch) -> None:
        left = deque(enumerate(batch.transitions))
        try:
            while left:
                if batch.dropped:
                    return
                await isolated(partial(self._deliver_in_one_context, batch, left))
        except BaseException as error:
            self._end(batch, error)
        else:
            self._end(batch, None)

    async def _deliver_in_one_context(
        self, batch: Batch, left: deque[tuple[int, Transition]]
    ) -> None:
        """Stops once a delivery leaves a variable set. A task for each would make observers lag."""
        clean = contextvars.copy_context()
        while left and not batch.dropped and _is_current(clean):
            index, transition = left.popleft()
            batch.current = (index, time.monotonic())
            if not self._scopes:
                await self._function(transition)
            elif self._is_async:
                await call_on_loop(self._scopes, partial(self._function, transition))
            else:
                await call_in_thread(self._scopes, partial(self._function, transition), self._pool)
        batch.current = (batch.current[0], math.inf)  # A busy loop must not time it out now.

    def _deliver_in_thread(self, batch: Batch) -> None:
        try:
            for index, transition in enumerate(batch.transitions):
                if batch.dropped:
                    return
                batch.current = (index, time.monotonic())
                self._context.copy().run(self._function, transition)
        except BaseException as error:
            self._end(batch, error)
        else:
            self._end(batch, None)
        finally:
            self._make_room()

    def _end(self, batch: Batch, error: BaseException | None) -> None:
        if error is None:
            batch.ending = (len(batch.transitions), None)
        else:
            batch.ending = (batch.current[0], failures.describe(error))
        self._ended()


def _is_current(context: contextvars.Context) -> bool:
    now = contextvars.copy_context()
    return len(now) == len(context) and all(now[each] is context[each] for each in context)
