"""Where an app's code runs: on which event loop, inside its lifespans, and on which thread.

An async caller lends its own loop, and blocking code goes to a thread, as in a worker. A blocking
caller gets a loop in the background and runs the blocking code itself, so that a handler shares
what is tied to the test's thread, such as a database transaction.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar, cast

from wakeline.codec.callables import is_async
from wakeline.declarations.definitions import ContextFactory, Registry
from wakeline.outbox import Outbox
from wakeline.worker.running.limited_lifespans import limited_lifespans
from wakeline.worker.running.threads import Result, ThreadPool
from wakeline_broker.testing.lifespans import OpenLifespans, app_loop, running_loop
from wakeline_broker.testing.records import HarnessError
from wakeline_broker.testing.threads import BackgroundLoop, CallerThread

T = TypeVar("T")

_pool: ContextVar[ThreadPool | None] = ContextVar("wakeline.pool", default=None)


class AppRuntime:
    def __init__(self, registry: Registry, outbox: Outbox | None) -> None:
        self.registry = registry
        # The outbox's connection belongs to the loop that relays it.
        self._own_lifespans = [] if outbox is None else [partial(_closing, outbox)]
        # A worker sees no variable that is set later, as for the request that enqueues a job.
        self._outside = copy_context()
        self._lifespans: dict[asyncio.AbstractEventLoop, OpenLifespans] = {}
        self._threads = ThreadPool()
        self._background: BackgroundLoop | None = None
        self._lock = threading.Lock()

    def block(self, work: Callable[[], Awaitable[T]], instead: str) -> T:
        """Runs a coroutine for a blocking caller. `instead` names its async twin."""
        if running_loop():
            raise HarnessError(f"this would block the running event loop; write `await {instead}`")
        caller = CallerThread()

        async def carry() -> Result:
            _pool.set(caller)
            try:
                return await work(), None
            except BaseException as error:  # A KeyboardInterrupt would end the loop.
                return None, error

        ended = asyncio.run_coroutine_threadsafe(carry(), app_loop.get() or self._own_loop())
        ended.add_done_callback(lambda _: caller.close())
        try:
            caller.serve()
        finally:
            ended.cancel()
        value, error = ended.result()
        if error is not None:
            raise error
        return cast(T, value)

    async def enter(self) -> None:
        """Enters the lifespans, if this is the first time that the running loop needs them."""
        loop = asyncio.get_running_loop()
        if loop not in self._lifespans:
            lifespans: list[ContextFactory] = [*self._own_lifespans, *self.registry.lifespans]
            lifespans.append(partial(limited_lifespans, self.registry))
            self._lifespans[loop] = OpenLifespans(lifespans, self._outside)
        await self._lifespans[loop].entered()

    def place_for(self, function: Callable[..., Any]) -> tuple[Context, ThreadPool]:
        """A new context inside the entered lifespans, and the pool for blocking code."""
        context = self._lifespans[asyncio.get_running_loop()].context.result().copy()
        pool = _pool.get()
        # A `def` takes the caller's thread, so jobs that it waits for on a loop of its own cannot.
        context.run(_pool.set, pool if is_async(function) else None)
        return context, pool or self._threads

    async def leave(self) -> None:
        """Leaves the lifespans of the running loop."""
        if lifespans := self._lifespans.pop(asyncio.get_running_loop(), None):
            await lifespans.leave()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._threads.close)
            if self._background:
                stack.callback(self._background.close)
            while self._lifespans:
                stack.callback(self._lifespans.popitem()[1].close)

    def _own_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            self._background = self._background or BackgroundLoop()
            return self._background.loop


@asynccontextmanager
async def _closing(outbox: Outbox) -> AsyncIterator[None]:
    try:
        yield
    finally:
        await outbox.close()
