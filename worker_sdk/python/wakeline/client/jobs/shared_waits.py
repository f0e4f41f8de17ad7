"""Lets many callers that wait long for results share their calls to the broker.

It is only a short cut: a caller rests here between its own long polls, which alone give results and
errors. Whoever comes to rest first makes one call for a hundred jobs, and the others wait for that.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from weakref import WeakValueDictionary

from wakeline.errors import WakelineError
from wakeline.transport.polling import Poller
from wakeline.transport.procedures import Procedure, either
from wakeline.v1.job_pb2 import WatchJobsRequest

_FEWEST = 16
_MOST = 100
_LONGEST_WATCH = 25.0
# A job that ends soon after its wait began would only cut a watch short.
_SETTLING = 5.0

_groups: WeakValueDictionary[object, _WaitGroup] = WeakValueDictionary()


class _WaitGroup:
    """The callers of one connection on one event loop, or those that block a thread."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.unwatched: dict[Waiter, None] = {}


class _Watch:
    def __init__(self, waiters: list[Waiter]) -> None:
        self.waiters = waiters
        self.over = threading.Event()
        self._aover = asyncio.Event()

    def end(self) -> None:
        self.over.set()
        self._aover.set()

    def wait(self, seconds: float) -> Procedure[object]:
        async def await_end() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._aover.wait()

        return either(lambda: self.over.wait(seconds), await_end)


def join_group(poller: Poller, job_id: str) -> Procedure[Waiter]:
    async def on_loop() -> Waiter:
        return Waiter(poller, job_id, asyncio.get_running_loop())

    return either(lambda: Waiter(poller, job_id, None), on_loop)


class Waiter:
    """One caller's place. A blocked loop holds up no other, since each has its own group."""

    def __init__(self, poller: Poller, job_id: str, loop: asyncio.AbstractEventLoop | None) -> None:
        self._poller = poller
        self._job_id = job_id
        self._group = _groups.setdefault((os.getpid(), poller.connection, loop), _WaitGroup())
        self._watch: _Watch | None = None
        self._must_ask = False
        self._settled_at = time.monotonic() + _SETTLING

    def __enter__(self) -> Waiter:
        with self._group.lock:
            self._group.unwatched[self] = None
        return self

    def __exit__(self, *_: object) -> None:
        with self._group.lock:
            self._must_ask = True
            self._group.unwatched.pop(self, None)

    def rest(self, until: Callable[[], bool]) -> Procedure[None]:
        """Returns when the caller should ask for itself. It asks `until` between shared calls."""
        while not until() and (left := self._poller.left()):
            with self._group.lock:
                if self._must_ask:
                    self._must_ask = False
                    return
                watch, leads = self._watch, self._watch is None
                if watch is None:
                    self._group.unwatched[self] = None
                    watch = self._gather()
            if watch is None:
                return
            yield from self._lead(watch) if leads else watch.wait(min(left, 2 * _LONGEST_WATCH))
            if not watch.over.is_set():
                return

    def _gather(self) -> _Watch | None:
        """A new watch for this caller and others, if there are enough of them."""
        unwatched, now = self._group.unwatched, time.monotonic()
        others = (
            waiter for waiter in unwatched if waiter._settled_at <= now and waiter is not self
        )
        if len(waiters := [self, *islice(others, _MOST - 1)]) < _FEWEST:
            return None
        watch = _Watch(waiters)
        for waiter in waiters:
            waiter._watch = watch
            del unwatched[waiter]
        return watch

    def _lead(self, watch: _Watch) -> Procedure[None]:
        """Makes the watch's call. However that ends, the others are woken."""
        ids = [waiter._job_id for waiter in watch.waiters]
        request = WatchJobsRequest(ids=ids, wait_seconds=min(self._poller.left(), _LONGEST_WATCH))
        ended: set[str] = set()
        try:
            response = yield from self._poller.rpc(lambda s: s.jobs.WatchJobs, request)
            ended.update(response.ended_ids)
        except WakelineError:
            ended.update(ids)
        finally:
            with self._group.lock:
                for waiter in watch.waiters:
                    waiter._watch = None
                    waiter._must_ask |= waiter._job_id in ended
                    if not waiter._must_ask:
                        self._group.unwatched[waiter] = None
            watch.end()
