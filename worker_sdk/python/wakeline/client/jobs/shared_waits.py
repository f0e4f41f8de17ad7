"""Lets many callers that wait for results share their calls to the broker.

Waits that begin on the same turn of an event loop share a watch from the start. Others join one
once they have lasted. One of a watch's callers makes its calls, wakes those whose jobs have ended,
and hands over when it leaves. A call that brings nothing ends the watch, so that small ones merge.

A watch gives only endings. For anything else, such as an error, a caller asks for itself.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from weakref import WeakValueDictionary

from wakeline.client.jobs import endings
from wakeline.errors import WakelineError
from wakeline.transport.polling import Poller
from wakeline.transport.procedures import Procedure, either, sleep

_FEWEST_AT_ONCE = 4
_FEWEST = 16
_MOST = 250
_LONGEST_WATCH = 25.0
# A job that ends soon after its wait began would only cut a watch short.
_SETTLING = 5.0

_groups: WeakValueDictionary[object, _WaitGroup] = WeakValueDictionary()


class _WaitGroup:
    """The callers of one connection on one event loop, or those that block a thread."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.unwatched: dict[Waiter, None] = {}
        self.beginning: defaultdict[float, dict[Waiter, None]] = defaultdict(dict)
        """By how long their calls may last."""


class _Watch:
    def __init__(self, waiters: Iterable[Waiter]) -> None:
        self.waiters = dict.fromkeys(waiters)
        self.resting: dict[Waiter, None] = {}
        """Those that are not in a poll of their own, and so could lead."""
        self.leader: Waiter | None = None


def join_group(poller: Poller, job_id: str) -> Procedure[Waiter]:
    async def on_loop() -> Waiter:
        return Waiter(poller, job_id, asyncio.get_running_loop())

    return either(lambda: Waiter(poller, job_id, None), on_loop)


class Waiter:
    """One caller's place. A blocked loop holds up no other, since each has its own group."""

    def __init__(self, poller: Poller, job_id: str, loop: asyncio.AbstractEventLoop | None) -> None:
        self.ending: endings.Ending | None = None
        self._poller = poller
        self._job_id = job_id
        key = (os.getpid(), poller.connection, loop)
        self._group = _groups.get(key) or _groups.setdefault(key, _WaitGroup())
        self._woken = asyncio.Event() if loop else threading.Event()
        self._watch: _Watch | None = None
        self._must_ask = False
        self._settled_at = time.monotonic() + _SETTLING

    def __enter__(self) -> Waiter:
        with self._group.lock:
            self._group.unwatched[self] = None
        return self

    def __exit__(self, *_: object) -> None:
        with self._group.lock:
            self._release(must_ask=True)
            self._group.unwatched.pop(self, None)

    def begin(self, longest_call: float) -> Procedure[bool]:
        """Shares a watch with the waits that begin with it, and says whether there were enough."""
        # An id that cannot be encoded would fail in the caller that leads.
        if not (isinstance(self._woken, asyncio.Event) and self._job_id.isascii()):
            return False
        beginning = self._group.beginning[longest_call]
        beginning[self] = None
        try:
            yield from sleep(0)
        finally:
            beginning.pop(self, None)
        with self._group.lock:
            if (watch := self._watch) is None and not self._must_ask:
                free = (each for each in beginning if not (each._watch or each._must_ask))
                watch = self._gather(free, _FEWEST_AT_ONCE)
        if watch:
            yield from self._follow(watch, min(longest_call, _LONGEST_WATCH))
        return watch is not None

    def rest(self, until: Callable[[], bool]) -> Procedure[None]:
        """Returns with an ending, or when the caller should ask. `until` counts between watches."""
        while not self.ending and not until() and self._poller.left():
            with self._group.lock:
                if self._must_ask:
                    self._must_ask = False
                    return
                if (watch := self._watch) is None:
                    unwatched, now = self._group.unwatched, time.monotonic()
                    unwatched[self] = None
                    watch = self._gather((w for w in unwatched if w._settled_at <= now), _FEWEST)
            if watch is None:
                return
            yield from self._follow(watch, _LONGEST_WATCH)

    def _gather(self, free: Iterable[Waiter], fewest: int) -> _Watch | None:
        """A new watch for this caller and others, if there are enough of them."""
        others = islice((waiter for waiter in free if waiter is not self), _MOST - 1)
        if len(waiters := [self, *others]) < fewest:
            return None
        watch = _Watch(waiters)
        for waiter in waiters:
            waiter._watch = watch
            self._group.unwatched.pop(waiter, None)
        return watch

    def _follow(self, watch: _Watch, longest_call: float) -> Procedure[None]:
        try:
            while left := self._poller.left():
                with self._group.lock:
                    if self._watch is not watch:
                        return
                    self._woken.clear()
                    watch.resting[self] = None
                    watch.leader = watch.leader or self
                if watch.leader is self:
                    yield from self._call(watch, longest_call)
                elif not (yield from self._doze(min(left, 2 * _LONGEST_WATCH))):
                    self._must_ask = True
                    return
        finally:
            with self._group.lock:
                watch.resting.pop(self, None)
                if watch.leader in (self, None):
                    watch.leader = None
                    if watch.resting:  # The last to come is likely to stay the longest.
                        next(reversed(watch.resting))._woken.set()

    def _doze(self, seconds: float) -> Procedure[bool]:
        """False if nobody woke it in time."""
        woken = self._woken

        async def on_loop() -> bool:
            assert isinstance(woken, asyncio.Event)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken.wait()
            return woken.is_set()

        return either(lambda: isinstance(woken, threading.Event) and woken.wait(seconds), on_loop)

    def _call(self, watch: _Watch, seconds: float) -> Procedure[None]:
        with self._group.lock:
            ids = list(dict.fromkeys(waiter._job_id for waiter in watch.waiters))
        try:
            response = yield from endings.watch(self._poller, ids, seconds)
            ended, absent = endings.endings_in(response, ids), {ids[i] for i in response.absent}
        except WakelineError:
            ended, absent = {}, set(ids)
        with self._group.lock:
            for waiter in list(watch.waiters):
                waiter.ending = ended.get(waiter._job_id)
                if waiter.ending or waiter._job_id in absent:
                    waiter._release(must_ask=True)
                elif not (ended or absent):
                    waiter._release(must_ask=False)

    def _release(self, *, must_ask: bool) -> None:
        """Takes it out of its watch. The caller holds the lock."""
        if watch := self._watch:
            self._watch = None
            del watch.waiters[self]
            watch.resting.pop(self, None)
            self._must_ask |= must_ask
            if not must_ask:
                self._group.unwatched[self] = None
            self._woken.set()
