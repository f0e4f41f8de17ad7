"""Holds the outcome of a quick job for a moment, until those that came with it have ended too.

Children end one after another. A report and a commit for each would cost far more than the jobs.
"""

import asyncio
import time
from collections.abc import Callable, Iterable

_QUICK_SECONDS = 0.002


class Gathering:
    """Use it on one loop. It holds nothing for longer than a quick job takes."""

    def __init__(self) -> None:
        self._awaited: set[object] = set()
        self._until = 0.0
        self._held: list[Callable[[], None]] = []
        self._timer: asyncio.TimerHandle | None = None

    def expect(self, children: Iterable[object]) -> None:
        if (now := time.monotonic()) >= self._until:
            self._awaited.clear()
        self._awaited.update(children)
        self._until = now + _QUICK_SECONDS

    def end(self, child: object, report: Callable[[], None]) -> None:
        self._held.append(report)
        left = self._until - time.monotonic() if child in self._awaited else 0
        self._awaited.discard(child)
        if left <= 0 or not self._awaited:
            self.release()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(left, self.release)

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer = self._held, [], None
        self._awaited.clear()
        for report in held:
            report()
