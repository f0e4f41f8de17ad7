"""Lets many callers that wait long for results share their calls to the broker.

It is only a short cut: a caller rests here between its own long polls, which alone give results and
errors. Whoever comes to rest first makes one call for a hundred jobs, and the others wait for that.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from weakref import WeakValueDictionary

from wakeline.errors import WakelineError
from wakeline.transport.connection import ATTEMPT_TIMEOUT, Connection, Rpc
from wakeline.v1.job_pb2 import WatchJobsRequest, WatchJobsResponse

_FEWEST = 16
_MOST = 100
_LONGEST_WATCH = 25.0
# How long past the caller's timeout the broker's answer may take.
_ANSWER_TIME = 2.0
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
        self.aover = asyncio.Event()


class Waiter:
    """One caller's place. A blocked loop holds up no other, since each has its own group."""

    def __init__(
        self, connection: Connection, job_id: str, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self._connection = connection
        self._job_id = job_id
        self._group = _groups.setdefault((os.getpid(), connection, loop), _WaitGroup())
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

    def rest(self, deadline: float) -> None:
        """Returns when the caller should ask for itself."""
        for watch, leads, left in self._watches(deadline):
            if leads:
                with self._leading(watch) as ended:
                    ended.update(self._call(watch, left).result().ended_ids)
            else:
                watch.over.wait(left)

    async def arest(self, deadline: float) -> None:
        for watch, leads, left in self._watches(deadline):
            if leads:
                with self._leading(watch) as ended:
                    ended.update((await self._call(watch, left).aresult()).ended_ids)
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await watch.aover.wait()

    def _watches(self, deadline: float) -> Iterator[tuple[_Watch, bool, float]]:
        """Each watch to wait for, whether this caller must make its call, and for how long."""
        while (left := deadline - time.monotonic()) > 0:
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
            yield watch, leads, min(left, 2 * _LONGEST_WATCH)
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

    def _call(self, watch: _Watch, left: float) -> Rpc[WatchJobsResponse]:
        ids = [waiter._job_id for waiter in watch.waiters]
        return self._connection.rpc(
            lambda stubs: stubs.jobs.WatchJobs,
            WatchJobsRequest(ids=ids, wait_seconds=min(left, _LONGEST_WATCH)),
            patience=0,
            timeout=min(left + _ANSWER_TIME, ATTEMPT_TIMEOUT),
        )

    @contextmanager
    def _leading(self, watch: _Watch) -> Iterator[set[str]]:
        """Collects the ids that have ended. However the call ends, the others are woken."""
        ended: set[str] = set()
        try:
            yield ended
        except WakelineError:
            ended.update(waiter._job_id for waiter in watch.waiters)
        finally:
            with self._group.lock:
                for waiter in watch.waiters:
                    waiter._watch = None
                    waiter._must_ask |= waiter._job_id in ended
                    if not waiter._must_ask:
                        self._group.unwatched[waiter] = None
            watch.over.set()
            watch.aover.set()
