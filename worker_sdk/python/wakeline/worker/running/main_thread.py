"""Shares a child's main thread between its event loop and its `def` handlers.

Only the main thread can set signal handlers, or be interrupted by one.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from wakeline.errors import WakelineError
from wakeline.worker.running.exits import EXITS, run_until_stopped
from wakeline.worker.running.pipe import Pipe
from wakeline.worker.running.threads import ThreadPool

T = TypeVar("T")

# Moving the loop costs more than a quick call does, so it stays put for this long.
_HANDOVER_SECONDS = 0.005
# Nor is it taken back between calls that follow each other this closely.
_LINGER_SECONDS = 0.05


class MainThread(ThreadPool):
    """A pool of one thread. The loop is lent to another during a call, so its tasks go on."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop
        self._lent = threading.Event()
        # Held while the other thread runs the loop.
        self._turning = threading.Lock()
        # What `asyncio.get_event_loop()` gives a `def` handler, unless the app has set its own.
        self._script_loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._script_loop)

    def begin(self, main: Coroutine[Any, Any, None]) -> None:
        """`main` lasts as long as the child does. If it fails, any wait raises its error."""
        self._main = self._loop.create_task(main)
        self._main.add_done_callback(lambda _: self._loop.stop())
        threading.Thread(target=self._turn_while_lent, name="wakeline-loop", daemon=True).start()

    def submit(self, function: Callable[[T], object], argument: T) -> None:
        """Call this on the loop, or on the main thread."""
        self._calls.put((function, argument))
        self.wake()

    def wake(self) -> None:
        """Has `work_until` look again. Call this on the loop, or on the main thread."""
        if not self._lent.is_set() and self._loop.is_running():
            self._loop.stop()

    def work_until(self, condition: Callable[[], object]) -> None:
        """Makes the calls that are submitted, and otherwise runs the loop."""
        while not condition():
            if self._main.done():
                self.regain()
                self._main.result()
                raise WakelineError("a lifespan has ended before its child process")
            if not self._calls.empty():
                self._make_call()
            elif self._lent.is_set():
                self.regain()
            else:
                run_until_stopped(self._loop, self._main)

    def complete(self, coroutine: Coroutine[Any, Any, T]) -> T:
        self.regain()
        task = self._loop.create_task(coroutine)
        task.add_done_callback(lambda _: self.wake())
        self.work_until(task.done)
        return task.result()

    def wait_for(self, pipe: Pipe) -> None:
        """Returns once there is something to read."""
        with contextlib.suppress(*EXITS):  # From the app's signal handler. The worker decides.
            if pipe.wait(_LINGER_SECONDS if self._lent.is_set() and not self._main.done() else 0):
                return
        self.regain()
        self._loop.add_reader(pipe.descriptor, self._loop.stop)
        try:
            self.work_until(partial(pipe.wait, 0))
        finally:
            self._loop.remove_reader(pipe.descriptor)

    def wait_for_main(self) -> None:
        self.work_until(self._main.done)
        self.regain()
        self._main.result()

    def regain(self) -> None:
        """Takes the loop back, so that what is put on it next runs on the main thread."""
        self._lent.clear()
        if not self._turning.acquire(blocking=False):
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._turning.acquire()
        self._turning.release()

    def _make_call(self) -> None:
        if call := self._calls.get():
            self._renew_script_loop()
            if not self._lent.is_set():
                self._lent.set()
            call[0](call[1])

    def _turn_while_lent(self) -> None:
        while self._lent.wait():
            time.sleep(_HANDOVER_SECONDS)
            with self._turning:
                while self._lent.is_set():
                    run_until_stopped(self._loop, self._main)

    def _renew_script_loop(self) -> None:
        """Undoes an earlier handler's `asyncio.run`, which unsets it, or `close`."""
        with contextlib.suppress(RuntimeError):
            self._script_loop = asyncio.get_event_loop()
        if self._script_loop.is_closed():
            self._script_loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._script_loop)
