"""A worker that owns its process: a loop of its own, and an exit that nothing can hold up."""

import asyncio
import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable

import uvloop

from wakeline.app import App
from wakeline.worker.lifecycle import Lifecycle
from wakeline.worker.options import Options
from wakeline.worker.running import stop_signals
from wakeline.worker.running.exits import run_to_end
from wakeline.worker.running.subprocesses import kill_descendants
from wakeline.worker.worker import Worker, hand_back_before_exit

log = logging.getLogger("wakeline.worker")

# After the grace, for handing back and for the lifespans to end.
EXIT_SECONDS = 15.0
# After the lifespans, for what handlers left behind on the loop and in its executor.
_TEARDOWN_SECONDS = 2.0
_STUCK_HANDLER_SECONDS = 3.0
STUCK_SECONDS = 60.0


class _OwnedWorker(Worker):
    def __init__(
        self, app: App, target: str, options: Options, prepare: Callable[[Lifecycle], None]
    ) -> None:
        super().__init__(app, target=target)
        self._options = options
        self._on_prepare = prepare

    def _prepare(self, lifecycle: Lifecycle) -> None:
        self._on_prepare(lifecycle)


class WorkerProcess:
    """`replace` ends the process in favour of a new one. `started` is called before any job."""

    def __init__(
        self,
        app: App,
        target: str,
        options: Options,
        replace: Callable[[], object] | None = None,
        started: Callable[[Lifecycle], None] = lambda _: None,
    ) -> None:
        self._worker = _OwnedWorker(app, target, options, self._prepare)
        self._replace = replace
        self._started = started
        self._worn_out = False
        self._stopped = False
        self._grace = options.grace
        self._deadlines: list[threading.Timer] = []
        self.turned_at = time.monotonic()
        """When the handlers' loop was last seen to turn."""

    @property
    def live(self) -> bool:
        return time.monotonic() - self.turned_at < STUCK_SECONDS

    @property
    def ready(self) -> bool:
        return self.live and self._worker.ready

    @property
    def needs_replacing(self) -> bool:
        """If so once `run` has returned, the process has a few seconds to end by itself."""
        return self._worn_out and not self._stopped

    def stop(self, now: bool) -> None:
        self._stopped = True
        self._worker.stop(now=now)
        self._exit_after(EXIT_SECONDS + (0 if now else self._grace), 1)

    def run(self) -> None:
        status = 1
        try:
            with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
                try:
                    self._note_turn(runner.get_loop())
                    run_to_end(runner.get_loop(), self._worker.run())
                    status = 0
                finally:
                    self._exit_after(_TEARDOWN_SECONDS, status)
        finally:
            for deadline in self._deadlines:
                deadline.cancel()
            if self._worker.has_stuck_handlers:
                kill_descendants(os.getpid())
                # Its own thread is a daemon, but the interpreter waits for any pool that it uses.
                self._exit_after(_STUCK_HANDLER_SECONDS, status)
            elif self.needs_replacing:
                self._exit_after(EXIT_SECONDS, status)

    def _prepare(self, lifecycle: Lifecycle) -> None:
        if self._replace:
            lifecycle.on_worn_out = self._wear_out
        stop_signals.keep(asyncio.get_running_loop())
        self._started(lifecycle)

    def _wear_out(self, grace: float | None) -> None:
        self._worn_out = True
        self._exit_after(EXIT_SECONDS if grace is None else grace + _STUCK_HANDLER_SECONDS, 1)

    def _note_turn(self, loop: asyncio.AbstractEventLoop) -> None:
        self.turned_at = time.monotonic()
        loop.call_later(STUCK_SECONDS / 20, self._note_turn, loop)

    def _exit_after(self, seconds: float, status: int) -> None:
        deadline = threading.Timer(seconds, self._exit, [status])
        deadline.daemon = True
        self._deadlines.append(deadline)
        deadline.start()

    def _exit(self, status: int) -> None:
        try:
            log.warning("a handler or a lifespan will not end; exiting without it")
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
            kill_descendants(os.getpid())
            hand_back_before_exit()
            if self._replace and self.needs_replacing:
                self._replace()
        finally:
            os._exit(status)
