"""Lets a blocking caller run coroutines: a loop elsewhere, and a way back to its thread."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from wakeline.worker.running.exits import run_to_end
from wakeline.worker.running.threads import ThreadPool

T = TypeVar("T")


class BackgroundLoop:
    def __init__(self) -> None:
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._closing = asyncio.Event()

        async def idle() -> None:
            started.set_result(asyncio.get_running_loop())
            await self._closing.wait()

        def run() -> None:
            with asyncio.Runner() as runner:
                run_to_end(runner.get_loop(), idle())

        self._thread = threading.Thread(None, run, "wakeline-loop", daemon=True)
        self._thread.start()
        self.loop = started.result()

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()


class CallerThread(ThreadPool):
    """A pool whose one thread is the one that calls `serve`."""

    def submit(self, function: Callable[[T], object], argument: T) -> None:
        self._calls.put((function, argument))

    def serve(self) -> None:
        """Returns once the pool is closed."""
        while call := self._calls.get():
            call[0](call[1])
