"""Runs attempts in child processes, which are reused until one is killed or recycled.

One thread serves all their pipes, with a loop of its own. A batch of attempts wakes it once, and
the outcomes that are ready together are reported together.
"""

import asyncio
import contextlib
import logging
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from contextvars import Context
from functools import partial
from typing import Any, TypeVar, cast

import psutil
import uvloop

from wakeline.v1.types_pb2 import Failure
from wakeline.v1.worker_pb2 import Outcome
from wakeline.worker import failures, logs
from wakeline.worker.context import StopReason
from wakeline.worker.recycling import Recycling
from wakeline.worker.running import outcomes, pipe
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.child_link import ChildLink, ChildProcess, Watcher
from wakeline.worker.running.gathering import Gathering
from wakeline.worker.running.threads import ThreadPool

T = TypeVar("T")

log = logging.getLogger("wakeline.worker")

_CHECK_SECONDS = 0.05
_LIFESPAN_EXIT_SECONDS = 3.0
# No stop is under way, so a recycled child has longer.
_RECYCLED_EXIT_SECONDS = 15.0


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


class Children:
    """Its public methods may be called from any thread but its own."""

    def __init__(self, target: str, url: str, recycling: Recycling) -> None:
        self._recycling = recycling
        self._setup = pipe.Setup(target, url, [str(entry) for entry in sys.path], logs.settings())
        # Made for the first attempt, since most workers have no children.
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._pool = ThreadPool()
        self._lives: set[asyncio.Task[None]] = set()
        self._links: dict[ChildLink, asyncio.Task[None] | None] = {}
        self._idle: list[ChildLink] = []
        self._gathering = Gathering()
        self._checking = False
        self._closed = False
        # Like `_closed`, but in step with the loop, which may yet have attempts to start.
        self._dismissing = False

    def start(self, attempts: list[Attempt], watcher: Watcher) -> None:
        """If an attempt is interrupted, it ends once its child and all that it started are dead."""
        with self._lock:
            if not self._closed:
                self._loop = self._loop or self._start_loop()
                self._loop.call_soon_threadsafe(self._start, attempts, watcher, context=Context())
                return
        for attempt in attempts:
            attempt.ask_to_stop(StopReason.SHUTDOWN)
            watcher.end(attempt, outcomes.stopped(attempt), False)

    def close(self) -> None:
        """Waits for the idle children to leave. The others leave when their attempts end."""
        with self._lock:
            loop, self._loop, self._closed = self._loop, None, True
        if loop:
            left = threading.Event()
            loop.call_soon_threadsafe(self._spawn, self._close(left))
            left.wait()

    def _start_loop(self) -> asyncio.AbstractEventLoop:
        loop = uvloop.new_event_loop()

        def run() -> None:
            with contextlib.closing(loop):
                loop.run_forever()
            self._pool.close()

        threading.Thread(target=run, name="wakeline-children", daemon=True).start()
        return loop

    def _start(self, attempts: list[Attempt], watcher: Watcher) -> None:
        started = []
        for attempt in attempts:
            if attempt.reason:
                watcher.end(attempt, outcomes.stopped(attempt), False)
            elif link := self._take():
                link.run(attempt, watcher)
                started.append(link)
            else:
                self._spawn(self._live([attempt], watcher))
        self._gathering.expect(started)
        self._keep_checking()

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._lives.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._lives.remove(task)
        if self._dismissing and not self._lives:
            task.get_loop().stop()

    def _take(self) -> ChildLink | None:
        while self._idle:
            link = self._idle.pop()
            if not link.doomed.done() and not link.process.has_exited():
                return link
            link.doom()
        return None

    def _keep_checking(self) -> None:
        if not self._checking:
            self._checking = True
            asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check)

    def _check(self) -> None:
        self._checking = False
        for link in self._links:
            if link.attempt:
                self._keep_checking()
                link.check()

    async def _live(self, first: list[Attempt], watcher: Watcher) -> None:
        """One child, from its start to its death. The list lets go of its first attempt."""
        link = None
        try:
            link = ChildLink(await self._blocking(ChildProcess), self._finish)
            self._links[link] = asyncio.current_task()
            await link.connect(self._setup)
        except Exception as error:
            if link:
                await self._bury(link, 0)
            watcher.end(first[0], outcomes.failed(first[0], failures.describe(error)), False)
            return
        link.run(first.pop(), watcher)
        self._keep_checking()
        status = await self._bury(link, await link.doomed)
        if attempt := link.attempt:
            link.watcher.end(attempt, *_outcome_of(attempt, link.ending, status))

    async def _bury(self, link: ChildLink, seconds: float) -> int:
        try:
            return await self._blocking(partial(link.process.kill, seconds))
        finally:
            link.close()
            del self._links[link]
            if link in self._idle:
                self._idle.remove(link)

    def _finish(self, link: ChildLink) -> None:
        """A recycled child ends before its slot is free, so that its successor has its memory."""
        link.jobs += 1
        if self._recycling and (reason := self._why_recycle(link)):
            log.info("replacing child process %d, as %s", link.process.pid, reason)
            link.dismiss(_RECYCLED_EXIT_SECONDS)
        elif self._dismissing:
            link.dismiss(_LIFESPAN_EXIT_SECONDS)
        elif attempt := link.attempt:
            ending, link.attempt, link.ending = link.ending, None, None
            self._idle.append(link)
            self._gathering.end(
                link, partial(link.watcher.end, attempt, *_outcome_of(attempt, ending, 0))
            )

    def _why_recycle(self, link: ChildLink) -> str | None:
        with contextlib.suppress(psutil.Error):
            return self._recycling.reason(psutil.Process(link.process.pid), link.jobs)
        return None

    async def _close(self, left: threading.Event) -> None:
        self._dismissing = True
        self._gathering.release()
        try:
            for link in self._idle:
                link.dismiss(_LIFESPAN_EXIT_SECONDS)
            await asyncio.gather(*filter(None, map(self._links.get, self._idle)))
        finally:
            left.set()

    async def _blocking(self, function: Callable[[], T]) -> T:
        value, error = await asyncio.wrap_future(self._pool.call(function))
        if error:
            raise error
        return cast(T, value)


def _outcome_of(
    attempt: Attempt, ending: pipe.Finished | pipe.Broken | None, status: int
) -> tuple[Outcome, bool]:
    """The outcome, and whether one of the attempt's processes has ended."""
    if isinstance(ending, pipe.Finished):
        return Outcome.FromString(ending.outcome), ending.subprocess_ended
    if ending:
        return outcomes.failed(attempt, Failure.FromString(ending.failure)), True
    if attempt.interrupted:
        return outcomes.stopped(attempt), True
    cause = failures.failure("ProcessDied", f"the handler's process {describe_exit(status)}")
    return outcomes.failed(attempt, cause), True
