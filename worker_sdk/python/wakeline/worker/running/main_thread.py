"""Shares a child's main thread between its event loop and its `def` handlers.

Only the main thread can set signal handlers, or be interrupted by one.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from wakeline.worker.running.exits import run_until_stopped
from wakeline.worker.running.threads import ThreadPool

T = TypeVar("T")


class MainThread(ThreadPool):
    """A pool of one thread. The loop moves to another during a call, so its tasks go on."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop

    def submit(self, function: Callable[[T], object], argument: T) -> None:
        self._calls.put((function, argument))
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def regain(self) -> None:
        """Returns once the loop is back on the main thread."""
        while threading.current_thread() is not threading.main_thread():
            await asyncio.sleep(0)

    def run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(coroutine)
        task.add_done_callback(lambda _: self._loop.stop())
        while not task.done():
            if self._calls.empty():
                run_until_stopped(self._loop, task)
            elif call := self._calls.get():
                self._call_beside_loop(task, *call)
                del call  # An idle child must not keep a payload alive.
        task.result()

    def _call_beside_loop(
        self, main: asyncio.Task[None], function: Callable[[T], object], argument: T
    ) -> None:
        returned = threading.Event()

        def turn() -> None:
            while not returned.is_set():
                run_until_stopped(self._loop, main)

        turning = threading.Thread(target=turn, name="wakeline-loop", daemon=True)
        turning.start()
        try:
            function(argument)
        finally:
            returned.set()
            self._loop.call_soon_threadsafe(self._loop.stop)
            turning.join()
