"""Follows the threads that tasks wait for: `asyncio.to_thread`, or a `def` within its scopes.

Cancelling the task that awaits such a call does not stop its thread.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any

from wakeline.worker.context import running_job

# Whose calls these are, where that is not an attempt.
owner: ContextVar[object] = ContextVar("wakeline.owner")

_running: dict[Future[None], object] = {}


def follow(loop: asyncio.AbstractEventLoop) -> None:
    """Wraps the loop's method, since its default executor may be the app's own."""
    if "run_in_executor" in vars(loop):
        return
    run = loop.run_in_executor

    def run_in_executor(executor: Executor | None, func: Any, *args: Any) -> Any:
        if executor is None or isinstance(executor, ThreadPoolExecutor):
            func = followed(func)
        return run(executor, func, *args)

    vars(loop)["run_in_executor"] = run_in_executor


def followed(function: Callable[..., object]) -> Callable[..., object]:
    """Call this in the task, and what it returns in the thread."""
    caller = owner.get(None) or running_job.get(None)
    return partial(_call, caller, function) if caller else function


def after_those_of(caller: object, then: Callable[[], object]) -> None:
    """Calls `then` once none of the caller's calls is running, which may be at once."""
    for call, whose in _running.copy().items():
        if whose is caller:
            call.add_done_callback(lambda _: after_those_of(caller, then))
            return
    then()


def _call(caller: object, function: Callable[..., object], *args: object) -> object:
    call: Future[None] = Future()
    _running[call] = caller
    try:
        return function(*args)
    finally:
        del _running[call]
        call.set_result(None)
