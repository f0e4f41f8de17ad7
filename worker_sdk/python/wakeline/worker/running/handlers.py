"""Calls an app's function inside its scopes: a job's handler, an observer or an entity's handler.

The function and each scope may be sync or async. A call has ended only once whatever it returned
has been awaited, so that no work is reported done without running.
"""

import asyncio
import concurrent.futures
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack
from functools import partial
from types import AsyncGeneratorType, GeneratorType, MappingProxyType
from typing import Any

from wakeline.codec.callables import is_async
from wakeline.declarations.definitions import ContextFactory
from wakeline.worker.running import forks
from wakeline.worker.running.contexts import AppContext, is_surely_sync
from wakeline.worker.running.exits import contain_exits_of_subtasks
from wakeline.worker.running.threads import Result, ThreadPool

# An ABC comes last, since it is the slowest to ask.
_UNFINISHED = (concurrent.futures.Future, Awaitable)
_GENERATORS = (GeneratorType, AsyncGeneratorType)


class Invocation:
    """One call of a function: what it is given, and what its ending means."""

    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = MappingProxyType({})
    # Why the function cannot be called. The scopes are entered all the same, to see it.
    refusal: BaseException | None = None

    def note_task(self, task: asyncio.Task[Any]) -> None:
        """A `def` has returned an awaitable, which cancelling this task would stop."""

    def conclude(self, value: object, error: BaseException | None) -> BaseException | None:
        """Called within the scopes. Returns the exception that they see, or None for a success."""
        if type(value) in _GENERATORS:
            return TypeError(f"it returned {value!r}, whose body never ran")
        return error


class Handler:
    """Made on the handlers' loop. With `on_loop`, a `def` is treated as an `async def`."""

    def __init__(
        self, function: Callable[..., Any], scopes: Iterable[ContextFactory], on_loop: bool = False
    ) -> None:
        self._function = function
        self._scopes = tuple(scopes)
        self._loop = asyncio.get_running_loop()
        self._fork_depth = forks.depth
        self.is_async = on_loop or is_async(function)
        self.needs_loop = self.is_async or not all(map(is_surely_sync, self._scopes))
        contain_exits_of_subtasks(self._loop)

    async def invoke(self, pool: ThreadPool | None, invocation: Invocation) -> BaseException | None:
        """Never raises. Returns what the invocation concluded, unless a scope raised another.

        A `def` runs in the pool, within the async scopes. Do not cancel that: it would leave them
        while the thread still runs. Unless the handler `needs_loop`, a caller with a thread of
        its own may give no pool, and then nothing here awaits.
        """
        try:
            if self.is_async and not self._scopes:
                return await self._call_on_loop(invocation)
            if pool is None:
                if not self._scopes:
                    return self._call_blocking(invocation)
                self._call_within(map(AppContext, self._scopes), invocation)
                return None
            async with AsyncExitStack() as stack:
                if self.is_async:
                    await enter(stack, self._scopes)
                    error = await self._call_on_loop(invocation)
                else:
                    error = await self._call_in_thread(stack, pool, invocation)
                if error is not None:
                    raise error
        except BaseException as error:
            return error
        return None

    async def _call_on_loop(self, invocation: Invocation) -> BaseException | None:
        if invocation.refusal is not None:
            return invocation.refusal
        try:
            value = await self._function(*invocation.args, **invocation.kwargs)
        except BaseException as error:
            if forks.depth != self._fork_depth:
                forks.end(error)
            return invocation.conclude(None, error)
        if forks.depth != self._fork_depth:
            forks.end(None)
        if value is not None and _is_unfinished(value):
            return invocation.conclude(*await _finish(value))
        return invocation.conclude(value, None)

    def _call_blocking(self, invocation: Invocation) -> BaseException | None:
        if invocation.refusal is not None:
            return invocation.refusal
        try:
            value = self._function(*invocation.args, **invocation.kwargs)
        except BaseException as error:
            if forks.depth != self._fork_depth:
                forks.end(error)
            return invocation.conclude(None, error)
        if forks.depth != self._fork_depth:
            forks.end(None)
        if value is not None and _is_unfinished(value):
            # The thread waits, since its scopes must stay open.
            finishing = asyncio.run_coroutine_threadsafe(_finish(value, invocation), self._loop)
            return invocation.conclude(*finishing.result())
        return invocation.conclude(value, None)

    async def _call_in_thread(
        self, stack: AsyncExitStack, pool: ThreadPool, invocation: Invocation
    ) -> BaseException | None:
        """Enters the async scopes on the loop, and then the sync ones in the function's thread."""
        blocking = []
        for context in map(AppContext, self._scopes):
            if context.is_sync:
                blocking.append(context)
            else:
                await stack.enter_async_context(context)
        call = partial(
            contextvars.copy_context().run, self._call_within, iter(blocking), invocation
        )
        _, error = await asyncio.wrap_future(pool.call(call))
        return error

    def _call_within(self, scopes: Iterator[AppContext], invocation: Invocation) -> None:
        if scope := next(scopes, None):
            with scope:
                self._call_within(scopes, invocation)
        elif (error := self._call_blocking(invocation)) is not None:
            raise error


async def enter(stack: AsyncExitStack, factories: Iterable[ContextFactory]) -> None:
    """Enters lifespans or scopes on the loop."""
    for context in map(AppContext, factories):
        if context.is_async:
            await stack.enter_async_context(context)
        else:
            stack.enter_context(context)


def without_output(value: object) -> object:
    """Drops what a function returned, unless it is work that has yet to run."""

    async def finish() -> object:
        finished, error = await _finish(value)
        if error is not None:
            raise error
        return finished if type(finished) in _GENERATORS else None

    if _is_unfinished(value):
        return finish()
    return value if type(value) in _GENERATORS else None


def _is_unfinished(value: object) -> bool:
    # `isinstance` would evaluate a lazy proxy. `types.coroutine` makes generators awaitable.
    kind = type(value)
    return issubclass(kind, _UNFINISHED) or (kind is GeneratorType and inspect.isawaitable(value))


async def _finish(value: Any, invocation: Invocation | None = None) -> Result:
    """Awaits the value, and what that gives, until there is a plain one."""
    if invocation and (task := asyncio.current_task()):
        invocation.note_task(task)
    try:
        while _is_unfinished(value):
            is_threads = isinstance(value, concurrent.futures.Future)
            awaited, value = value, await (asyncio.wrap_future(value) if is_threads else value)
            if value is awaited:  # Some ORMs' rows and some clients give themselves.
                break
    except BaseException as error:
        return None, error
    return value, None
