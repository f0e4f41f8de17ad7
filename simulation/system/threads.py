"""Threads that take turns on the event loop, so that blocking code runs unchanged on virtual time.

Each is a greenlet that a task drives. It runs until it waits, and is never preempted. Locks stay
real, so a thread must not wait while it holds one.
"""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

from greenlet import getcurrent, greenlet

from simulation.system.handlers import here

T = TypeVar("T")


async def run_blocking(function: Callable[[], object]) -> None:
    """Cancelling this raises CancelledError where the function waits."""
    thread = greenlet(function)
    thread.gr_context = contextvars.copy_context()
    awaited = thread.switch()
    while not thread.dead:
        try:
            result = await awaited
        except (Exception, asyncio.CancelledError) as error:
            awaited = thread.throw(type(error), error)
        else:
            awaited = thread.switch(result)


def block_on(awaitable: Awaitable[T]) -> T:
    loop = getcurrent().parent
    assert loop is not None, "only a thread may block"
    return cast(T, loop.switch(awaitable))


def sleep(seconds: float) -> None:
    block_on(asyncio.sleep(seconds))


class Event(threading.Event):
    def __init__(self) -> None:
        self._is_set = False
        self._waiters: list[asyncio.Future[bool]] = []

    def is_set(self) -> bool:
        return self._is_set

    def clear(self) -> None:
        self._is_set = False

    def set(self) -> None:
        self._is_set = True
        for waiter in self._waiters:
            _wake(waiter, True)

    def wait(self, timeout: float | None = None) -> bool:
        if self._is_set:
            return True
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[bool] = loop.create_future()
        self._waiters.append(waiter)
        timer = None if timeout is None else loop.call_later(timeout, _wake, waiter, False)
        try:
            return block_on(waiter)
        finally:
            self._waiters.remove(waiter)
            if timer:
                timer.cancel()


def _wake(waiter: asyncio.Future[bool], is_set: bool) -> None:
    if not waiter.done():
        waiter.set_result(is_set)


class Thread:
    """Belongs to the process that starts it, and dies with it."""

    def __init__(self, target: Callable[[], object], **_: object) -> None:
        self._target = target
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """As with a real thread, it has none of its starter's context, which may be a handler's."""
        process, context = here.get(), contextvars.Context()
        context.run(here.set, process)
        self._task = context.run(process.spawn, run_blocking(self._target))

    def is_alive(self) -> bool:
        return self._task is not None and not self._task.done()

    def join(self, timeout: float) -> None:
        assert self._task
        block_on(asyncio.wait([self._task], timeout=timeout))
