"""Shares a child's main thread between its event loop and its `def` handlers.

Only the main thread can set signal handlers, or be interrupted by one.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from wakeline.worker.running.exits import run_until_stopped
from wakeline.worker.running.threads import ThreadPool

T = TypeVar("T")

# Moving the loop costs more than a quick call does, so it stays put for this long.
_HANDOVER_SECONDS = 0.005


class MainThread(ThreadPool):
    """A pool of one thread. The loop moves to another during a call, so its tasks go on."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop
        self._calling = threading.Event()
        # Held while the other thread runs the loop.
        self._turning = threading.Lock()
        # What `asyncio.get_event_loop()` gives a `def` handler, unless the app has set its own.
        self._script_loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._script_loop)

    def submit(self, function: Callable[[T], object], argument: T) -> None:
        """Call this on the loop."""
        self._calls.put((function, argument))
        self._loop.stop()

    async def regain(self) -> None:
        """Returns once the loop is back on the main thread."""
        while threading.current_thread() is not threading.main_thread():
            await asyncio.sleep(0)

    def run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(coroutine)
        task.add_done_callback(lambda _: self._loop.stop())
        threading.Thread(
            target=self._turn_during_calls, args=[task], name="wakeline-loop", daemon=True
        ).start()
        while not task.done():
            if self._calls.empty():
                run_until_stopped(self._loop, task)
            elif call := self._calls.get():
                self._call_beside_loop(*call)
                del call  # An idle child must not keep a payload alive.
        task.result()

    def _call_beside_loop(self, function: Callable[[T], object], argument: T) -> None:
        self._renew_script_loop()
        self._calling.set()
        try:
            function(argument)
        finally:
            self._calling.clear()
            if not self._turning.acquire(blocking=False):
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._turning.acquire()
            self._turning.release()

    def _turn_during_calls(self, main: asyncio.Task[None]) -> None:
        while self._calling.wait():
            time.sleep(_HANDOVER_SECONDS)
            with self._turning:
                while self._calling.is_set():
                    run_until_stopped(self._loop, main)

    def _renew_script_loop(self) -> None:
        """Undoes an earlier handler's `asyncio.run`, which unsets it, or `close`."""
        with contextlib.suppress(RuntimeError):
            self._script_loop = asyncio.get_event_loop()
        if self._script_loop.is_closed():
            self._script_loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._script_loop)
