"""An app's lifespans, held open on one event loop."""

import asyncio
from contextlib import AsyncExitStack, suppress
from contextvars import Context, ContextVar, copy_context
from typing import Any

from wakeline.declarations.definitions import ContextFactory
from wakeline.worker.running.handlers import enter
from wakeline_broker.testing.records import HarnessError

# Set for the app's own code: the loop that it was started from.
app_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar(
    "wakeline.app_loop", default=None
)


class OpenLifespans:
    """Holds the lifespans open in one task, since some must be left where they were entered."""

    def __init__(self, lifespans: list[ContextFactory], outside: Context) -> None:
        self._loop = asyncio.get_running_loop()
        self.context: asyncio.Future[Context] = self._loop.create_future()
        self._leaving = asyncio.Event()
        self._task = self._loop.create_task(self._hold(lifespans), context=outside.copy())

    async def entered(self) -> None:
        if not self.context.done():
            if app_loop.get() is self._loop:
                raise HarnessError(
                    "a lifespan waits for a job, but no job runs before it is entered"
                )
            either: list[asyncio.Future[Any]] = [self.context, self._task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not self.context.done():
            self._task.result()

    async def leave(self) -> None:
        self._leaving.set()
        if self.context.done():
            await self._task

    def close(self) -> None:
        if self._task.done():
            if self.context.done():
                self._task.result()
        elif self._loop is running_loop():
            self._leaving.set()
        elif self._loop.is_running():
            asyncio.run_coroutine_threadsafe(self.leave(), self._loop).result()
        elif not self._loop.is_closed():
            self._loop.run_until_complete(self.leave())

    async def _hold(self, lifespans: list[ContextFactory]) -> None:
        app_loop.set(self._loop)
        async with AsyncExitStack() as stack:
            await enter(stack, lifespans)
            self.context.set_result(copy_context())
            # An async test's loop may end before its fixtures do, and then cancels its tasks.
            with suppress(asyncio.CancelledError):
                await self._leaving.wait()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
