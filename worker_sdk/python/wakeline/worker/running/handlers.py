"""Calls an app's function inside its scopes: a job's handler, an observer or an entity's handler.

The function and each scope may be sync or async.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Iterable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
)
from functools import partial
from typing import Any

from wakeline.declarations.definitions import ContextFactory
from wakeline.worker.running.threads import Result, ThreadPool


class Handler:
    def __init__(self, function: Callable[..., Any], scopes: Iterable[ContextFactory]) -> None:
        self._function = function
        self._scopes = tuple(scopes)
        self.is_async = inspect.iscoroutinefunction(function)
        self.needs_loop = self.is_async or bool(self._scopes)

    async def call(self, pool: ThreadPool | None, /, *args: Any, **kwargs: Any) -> Result:
        """Never raises. The value is None if a scope swallows the function's exception.

        A `def` runs in the pool, within the async scopes. Do not cancel that: it would leave them
        while the thread still runs. Unless the handler `needs_loop`, a caller with a thread of
        its own may give no pool, and then nothing here waits.
        """
        try:
            if self.is_async and not self._scopes:
                return await self._function(*args, **kwargs), None
            if pool is None:
                return self._function(*args, **kwargs), None
            async with AsyncExitStack() as stack:
                if self.is_async:
                    await enter(stack, self._scopes)
                    return await self._function(*args, **kwargs), None
                value, error = await self._call_in_thread(stack, pool, args, kwargs)
                if error is not None:
                    raise error
                return value, None
        except BaseException as error:
            return None, error
        return None, None

    async def _call_in_thread(
        self, stack: AsyncExitStack, pool: ThreadPool, args: Any, kwargs: Any
    ) -> Result:
        """Enters the async scopes on the loop, and then the sync ones in the function's thread."""
        blocking: list[AbstractContextManager[Any]] = []
        for factory in self._scopes:
            context = factory()
            if isinstance(context, AbstractContextManager):
                blocking.append(context)
            else:
                await stack.enter_async_context(context)

        def call_within_scopes() -> object:
            with ExitStack() as inner:
                for context in blocking:
                    inner.enter_context(context)
                return self._function(*args, **kwargs)
            return None

        call = partial(contextvars.copy_context().run, call_within_scopes)
        return await asyncio.wrap_future(pool.call(call))


async def enter(stack: AsyncExitStack, factories: Iterable[ContextFactory]) -> None:
    """Enters lifespans or scopes on the loop."""
    for factory in factories:
        context = factory()
        if isinstance(context, AbstractAsyncContextManager):
            await stack.enter_async_context(context)
        else:
            stack.enter_context(context)
