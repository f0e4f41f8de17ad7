"""Enters lifespans and scopes, which may each be sync or async."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
)
from typing import Any

from wakeline.declarations.definitions import ContextFactory
from wakeline.worker.running.threads import ThreadPool


async def enter(stack: AsyncExitStack, factories: Iterable[ContextFactory]) -> None:
    for factory in factories:
        context = factory()
        if isinstance(context, AbstractAsyncContextManager):
            await stack.enter_async_context(context)
        else:
            stack.enter_context(context)


async def isolated(call: Callable[[], Awaitable[object]]) -> None:
    """Awaits the call in a task of its own, so that the context variables it sets end with it."""

    async def carry() -> BaseException | None:
        try:
            await call()
        except BaseException as error:  # Raised from a task, SystemExit would end the loop.
            return error
        return None

    if (error := await asyncio.create_task(carry())) is not None:
        raise error


async def call_on_loop(
    scopes: Iterable[ContextFactory], call: Callable[[], Awaitable[object]]
) -> object:
    """Returns None if a scope swallows the call's exception."""
    async with AsyncExitStack() as stack:
        await enter(stack, scopes)
        return await call()
    return None


async def call_in_thread(
    scopes: Iterable[ContextFactory], call: Callable[[], object], pool: ThreadPool
) -> object:
    """Enters the async scopes on the loop, and within them the sync ones in the call's thread.

    Do not cancel this: it would leave the async scopes while the thread still runs.
    """
    blocking: list[AbstractContextManager[Any]] = []
    # The error travels as a value, because an asyncio future refuses StopIteration.
    ended: Future[tuple[object, BaseException | None]] = Future()
    ended.set_running_or_notify_cancel()

    def call_within_scopes() -> None:
        value = None
        try:
            with ExitStack() as stack:
                for context in blocking:
                    stack.enter_context(context)
                value = call()
        except BaseException as error:
            ended.set_result((None, error))
        else:
            ended.set_result((value, None))

    async with AsyncExitStack() as stack:
        for factory in scopes:
            context = factory()
            if isinstance(context, AbstractContextManager):
                blocking.append(context)
            else:
                await stack.enter_async_context(context)
        pool.submit(contextvars.copy_context().run, call_within_scopes)
        value, error = await asyncio.wrap_future(ended)
        if error is not None:
            raise error
        return value
    return None
