"""A worker that owns its process: a loop of its own, and an exit that nothing can hold up."""

import asyncio
import contextlib
import dataclasses
import logging
import os
import sys
import threading
import time

import uvloop

from wakeline.app import App
from wakeline.worker.options import Options
from wakeline.worker.worker import Worker

log = logging.getLogger("wakeline.worker")

# After the grace, for handing back and for the lifespans to end.
EXIT_SECONDS = 15.0
# After the lifespans, for what handlers left behind on the loop and in its executor.
_TEARDOWN_SECONDS = 2.0
_STUCK_HANDLER_SECONDS = 3.0
STUCK_SECONDS = 60.0


class WorkerProcess:
    def __init__(self, app: App, target: str, options: Options) -> None:
        self._worker = Worker(app, target=target, **dataclasses.asdict(options))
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

    def stop(self, now: bool) -> None:
        self._worker.stop(now=now)
        self._exit_after(EXIT_SECONDS + (0 if now else self._grace), 1)

    def run(self) -> None:
        status = 1
        try:
            with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
                try:
                    self._note_turn(runner.get_loop())
                    runner.run(self._worker.run())
                    status = 0
                finally:
                    self._exit_after(_TEARDOWN_SECONDS, status)
        finally:
            for deadline in self._deadlines:
                deadline.cancel()
            if self._worker.has_stuck_handlers:
                # Its own thread is a daemon, but the interpreter waits for any pool that it uses.
                self._exit_after(_STUCK_HANDLER_SECONDS, status)

    def _note_turn(self, loop: asyncio.AbstractEventLoop) -> None:
        self.turned_at = time.monotonic()
        loop.call_later(STUCK_SECONDS / 20, self._note_turn, loop)

    def _exit_after(self, seconds: float, status: int) -> None:
        deadline = threading.Timer(seconds, _exit, [status])
        deadline.daemon = True
        self._deadlines.append(deadline)
        deadline.start()


def _exit(status: int) -> None:
    try:
        log.warning("a handler or a lifespan will not end; exiting without it")
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
    finally:
        os._exit(status)
