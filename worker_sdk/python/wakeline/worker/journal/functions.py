"""Calls a recorded function, sync or async, for a blocking caller or for a coroutine."""

import asyncio
import inspect
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from wakeline.codec.callables import is_async
from wakeline.transport.procedures import Procedure, either
from wakeline.worker.journal import django_connections
from wakeline.worker.journal.link import Host, Mailbox
from wakeline.worker.journal.state import Journal

# The error travels as a value, since generators and coroutines refuse StopIteration.
Result: TypeAlias = tuple[Any, Exception | None]

# For one attempt, so that gathering thousands of calls does not start as many threads.
_MOST_THREADS = 32
_turns: WeakKeyDictionary[Host, tuple[object, asyncio.Semaphore]] = WeakKeyDictionary()


def call(
    journal: Journal, function: Callable[..., Any], bound: Callable[[], Any]
) -> Procedure[Result]:
    """`bound` is the function with its arguments."""
    return either(partial(_block, bound), partial(_await, journal, function, bound))


def _block(bound: Callable[[], Any]) -> Result:
    value, error = _result_of(bound)
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("record() cannot run an async function; write `await job.arecord(...)`")
    return value, error


async def _await(
    journal: Journal, function: Callable[..., Any], bound: Callable[[], Any]
) -> Result:
    value, error = _result_of(bound) if is_async(function) else await _in_thread(journal, bound)
    try:
        return (await value if inspect.isawaitable(value) else value), error
    except Exception as raised:
        return None, raised


async def _in_thread(journal: Journal, bound: Callable[[], Any]) -> Result:
    host, loop, mailbox = journal.host, asyncio.get_running_loop(), Mailbox()
    if (turns := _turns.get(host)) is None or turns[0] is not loop:
        turns = _turns[host] = loop, asyncio.Semaphore(_MOST_THREADS)

    def work() -> Result:
        try:
            return _result_of(bound)
        finally:
            django_connections.close_old()

    async with turns[1]:
        if host.must_stop:  # The job may be running elsewhere by now.
            journal.unwind()
        host.in_thread(partial(copy_context().run, work), mailbox.put)
        ended: tuple[Result, BaseException | None] = await mailbox.atake()
    result, fatal = ended
    if fatal is not None:
        raise fatal
    return result


def _result_of(bound: Callable[[], Any]) -> Result:
    try:
        return bound(), None
    except Exception as error:
        return None, error
