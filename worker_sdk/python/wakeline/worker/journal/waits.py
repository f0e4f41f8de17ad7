"""Watches the entries that hold up an attempt's calls, and decides when the attempt suspends."""

import asyncio
import threading
import time
from collections.abc import Callable
from functools import partial

from wakeline.transport.procedures import Procedure, either
from wakeline.v1.journal_pb2 import JournalAnswer, JournalCall, Signal, Watch
from wakeline.worker.journal.link import Host, Mailbox

# Another task or thread may be just between two calls. This is how long it has to make the next.
_SETTLE_SECONDS = 0.005
_SETTLE_TURNS = 20
# A Watch names every entry, so more than this many wait for a moment to share one.
_FEW = 16

_GO_ON = object()


class Waits:
    """Call everything but `hold` with the lock held."""

    def __init__(
        self,
        host: Host,
        lock: threading.RLock,
        suspend: Callable[[list[int]], None],
        is_usable: Callable[[JournalAnswer], bool],
    ) -> None:
        # How many calls are pending and not held up.
        self.busy = 0
        self._host = host
        self._lock = lock
        self._suspend = suspend
        self._is_usable = is_usable
        self._held: dict[int, Mailbox] = {}  # By position.
        self._watch: Watch | None = None  # The open one, if it names all that are held.
        self._offers: dict[int, Signal] = {}  # By position, until its call goes on.
        self._moves = 0
        self._paused = False
        self._ended = False

    def add_busy(self, count: int) -> None:
        self.busy += count
        self._moves += 1
        if self._held and count < 0 and not self.busy:
            self.review()
        elif self._paused:
            self._pause(False)

    def hold(self, position: int) -> Procedure[Signal | None]:
        """Returns once the entry can go on, perhaps with an offer, or the attempt has ended."""
        mailbox = Mailbox()
        with self._lock:
            if self._ended:
                return None
            self._held[position], self._watch = mailbox, None
            self.busy -= 1
            self._moves += 1
        try:
            news = (yield from mailbox.take(_SETTLE_SECONDS)) if len(self._held) > _FEW else None
            while news is not _GO_ON:
                if news is not None:
                    yield from either(partial(time.sleep, _SETTLE_SECONDS), _let_tasks_run)
                with self._lock:
                    if news == self._moves and not self.busy and not self._ended:
                        self._suspend(sorted(self._held))
                    self.review()
                news = yield from mailbox.take()
        finally:
            with self._lock:
                if self._release(position):  # Its task was cancelled.
                    self._watch = None
                    self._review_soon()
                offer = self._offers.pop(position, None)
        return offer

    def review(self) -> None:
        """Opens the Watch that is needed now, unless it is open."""
        if self._ended or not self._held:
            return
        self._pause(not self.busy)
        if self._host.stopping and not self.busy:
            self._propose()
        elif self._watch is None or (self._watch.busy and not self.busy):
            self._watch = watch = Watch(entries=self._held, busy=bool(self.busy))
            self._host.ask(JournalCall(watch=watch), partial(self._on_answer, watch))

    def end(self) -> None:
        self._ended = True
        for position in list(self._held):
            self._release(position)

    def _on_answer(self, watch: Watch, answer: JournalAnswer) -> None:
        with self._lock:
            if not self._is_usable(answer):
                return
            for position in answer.ready:
                if answer.HasField("offer") and position in self._held:
                    self._offers[position] = answer.offer
                self._release(position)
            if watch is self._watch:
                self._watch = None
                if answer.suspend and self._held and not self.busy:
                    self._propose()
                elif len(self._held) > _FEW and answer.ready:
                    self._review_soon()
                else:
                    self.review()

    def _review_soon(self) -> None:
        """A waiter does it in a moment, so that many changes share one Watch."""
        if self._held:
            next(reversed(self._held.values())).put(-1)

    def _propose(self) -> None:
        """A waiter suspends the attempt in a moment, unless any call has moved by then."""
        next(reversed(self._held.values())).put(self._moves)

    def _release(self, position: int) -> bool:
        if mailbox := self._held.pop(position, None):
            self.add_busy(1)
            mailbox.put(_GO_ON)
        return mailbox is not None

    def _pause(self, paused: bool) -> None:
        if paused != self._paused:
            self._paused = paused
            self._host.pause_timeout(paused)


async def _let_tasks_run() -> None:
    await asyncio.sleep(_SETTLE_SECONDS)
    for _ in range(_SETTLE_TURNS):
        await asyncio.sleep(0)
