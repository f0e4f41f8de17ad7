"""A pool of daemon threads that grows on demand.

Unlike ThreadPoolExecutor it makes no future for each call, and a stuck call cannot block the exit.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

from wakeline.worker.running.executor_calls import followed

T = TypeVar("T")
# What a call returned, or what it raised. The error travels as a value, because futures and
# coroutines refuse StopIteration, and SystemExit from a task would end its loop.
Result: TypeAlias = tuple[Any, BaseException | None]

log = logging.getLogger("wakeline.worker")


class ThreadPool:
    """Keeps one thread spare, so that no call waits for another. The slots bound its size.

    A thread that takes a call wakes the next, so a batch of quick calls is run by few threads.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[Any], object], Any] | None] = SimpleQueue()
        # One item for each thread that is not in a call: a counter that needs no lock.
        self._spare: deque[None] = deque()

    def submit(self, function: Callable[[T], object], argument: T) -> None:
        """The function must not raise."""
        self._calls.put((function, argument))
        if not self._spare:
            self._grow()

    def call(self, function: Callable[[], object]) -> Future[Result]:
        ended: Future[Result] = uncancellable()
        self.submit(lambda call: ended.set_result(result_of(call)), followed(function))
        return ended

    def close(self) -> None:
        """Ends each thread once it is out of calls, without waiting for that."""
        self._calls.put(None)

    def _grow(self) -> None:
        self._spare.append(None)
        try:
            threading.Thread(target=self._work, name="wakeline-handler", daemon=True).start()
        except RuntimeError as error:
            self._spare.pop()
            log.error("%s; jobs wait for a free one, so lower --concurrency", error)

    def _work(self) -> None:
        calls, spare = self._calls, self._spare
        while call := calls.get():
            spare.pop()
            if not spare:
                self._grow()
            call[0](call[1])
            del call  # An idle thread must not keep a payload alive.
            spare.append(None)
        calls.put(None)


def result_of(function: Callable[[], object]) -> Result:
    try:
        return function(), None
    except BaseException as error:
        return None, error


def uncancellable() -> Future[Any]:
    """A future for work that goes on even if a waiter gives up."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def run_without_loop(coroutine: Coroutine[Any, Any, None], context: Context) -> None:
    """Runs a coroutine that never waits, so that threads and tasks can share one body of code."""
    context.copy().run(next, coroutine.__await__(), None)
