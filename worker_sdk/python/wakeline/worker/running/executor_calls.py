"""Follows what tasks wait for: an executor's call, a `def` within its scopes, or a subprocess.

Cancelling the task stops neither a thread nor a subprocess. A subprocess is not killed either,
since other jobs may be using it, as they would a browser that the first of them started.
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

_POLL_SECONDS = 0.1

_running: dict[Future[None], object] = {}


def follow(loop: asyncio.AbstractEventLoop) -> None:
    """Wraps the loop's methods, since its default executor may be the app's own."""
    if "run_in_executor" in vars(loop):
        return
    run = loop.run_in_executor

    def run_in_executor(executor: Executor | None, func: Any, *args: Any) -> Any:
        if executor is None or isinstance(executor, ThreadPoolExecutor):
            return run(executor, followed(func), *args)
        # A process pool pickles the function, so its future is followed instead.
        submitted = executor.submit(func, *args)
        if caller := _caller():
            call = _begin(caller)
            submitted.add_done_callback(lambda _: _end(call))
        return asyncio.wrap_future(submitted, loop=loop)

    vars(loop)["run_in_executor"] = run_in_executor
    for name in ("subprocess_exec", "subprocess_shell"):
        vars(loop)[name] = partial(_start_subprocess, getattr(loop, name))


def followed(function: Callable[..., object]) -> Callable[..., object]:
    """Call this in the task, and what it returns in the thread."""
    return partial(_call, caller, function) if (caller := _caller()) else function


def after_those_of(caller: object, then: Callable[[], object]) -> None:
    """Calls `then` once none of the caller's calls is running, which may be at once."""
    for call, whose in _running.copy().items():
        if whose is caller:
            call.add_done_callback(lambda _: after_those_of(caller, then))
            return
    then()


def _caller() -> object:
    return owner.get(None) or running_job.get(None)


def _begin(caller: object) -> Future[None]:
    call: Future[None] = Future()
    _running[call] = caller
    return call


def _end(call: Future[None]) -> None:
    del _running[call]
    call.set_result(None)


def _call(caller: object, function: Callable[..., object], *args: object) -> object:
    call = _begin(caller)
    try:
        return function(*args)
    finally:
        _end(call)


async def _start_subprocess(start: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    transport, protocol = await start(*args, **options)
    if caller := _caller():
        _end_with(transport, _begin(caller))
    return transport, protocol


def _end_with(transport: asyncio.SubprocessTransport, call: Future[None]) -> None:
    """Polls, since only the app's protocol is told of the exit."""
    if transport.get_returncode() is None:
        asyncio.get_running_loop().call_later(_POLL_SECONDS, _end_with, transport, call)
    else:
        _end(call)
