"""Where an app's code runs: on which event loop, inside its lifespans, and on which thread.

An async caller lends its own loop, and blocking code goes to a thread, as in a worker. A blocking
caller gets a loop in the background and runs the blocking code itself, so that a handler shares
what is tied to the test's thread, such as a database transaction.
"""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

from wakeline.declarations.definitions import ContextFactory, Registry
from wakeline.outbox import Outbox
from wakeline.worker.running import scopes
from wakeline.worker.running.threads import ThreadPool
from wakeline_broker.testing.blocking import Background, Errands
from wakeline_broker.testing.lifespans import Life, home, running_loop
from wakeline_broker.testing.records import HarnessError

T = TypeVar("T")

_pool: ContextVar[ThreadPool | None] = ContextVar("wakeline.pool", default=None)


class Hosts:
    def __init__(self, registry: Registry, outbox: Outbox | None) -> None:
        self._registry = registry
        # The outbox's connection belongs to the loop that relays it.
        self._own_lifespans = [] if outbox is None else [partial(_closing, outbox)]
        # A worker sees no variable that is set later, as for the request that enqueues a job.
        self._outside = copy_context()
        self._lives: dict[asyncio.AbstractEventLoop, Life] = {}
        self._threads = ThreadPool()
        self._background: Background | None = None
        self._lock = threading.Lock()

    def block(self, work: Callable[[], Awaitable[T]], instead: str) -> T:
        """Runs a coroutine for a blocking caller. `instead` names its async twin."""
        if running_loop():
            raise HarnessError(f"this would block the running event loop; write `await {instead}`")
        errands = Errands()

        async def carry() -> Callable[[], T]:
            _pool.set(errands)
            try:
                value = await work()
            except BaseException as error:  # A KeyboardInterrupt would end the loop.
                return partial(_raise, error)
            return lambda: value

        ended = asyncio.run_coroutine_threadsafe(carry(), home.get() or self._own_loop())
        ended.add_done_callback(lambda _: errands.close())
        try:
            errands.serve()
        finally:
            ended.cancel()
        return ended.result()()

    async def context(self) -> Context:
        """A new context inside the lifespans, which each loop enters when it first needs them."""
        loop = asyncio.get_running_loop()
        if loop not in self._lives:
            lifespans: list[ContextFactory] = [*self._own_lifespans, *self._registry.lifespans]
            self._lives[loop] = Life(lifespans, self._outside)
        context = (await self._lives[loop].entered()).copy()
        context.run(_pool.set, _pool.get())
        return context

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> object:
        """Calls a handler or an observer inside the scopes."""
        call, pool = partial(function, *args, **kwargs), _pool.get() or self._threads
        if inspect.iscoroutinefunction(function):
            return await scopes.call_on_loop(self._registry.scopes, call)
        _pool.set(None)  # Its thread is taken, should it start a loop of its own and wait there.
        return await scopes.call_in_thread(self._registry.scopes, call, pool)

    async def leave(self) -> None:
        """Leaves the lifespans of the running loop."""
        if life := self._lives.pop(asyncio.get_running_loop(), None):
            await life.leave()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._threads.close)
            if self._background:
                stack.callback(self._background.close)
            while self._lives:
                stack.callback(self._lives.popitem()[1].close)

    def _own_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            self._background = self._background or Background()
            return self._background.loop


def _raise(error: BaseException) -> Any:
    raise error


@asynccontextmanager
async def _closing(outbox: Outbox) -> AsyncIterator[None]:
    try:
        yield
    finally:
        await outbox.close()
