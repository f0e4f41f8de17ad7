"""The broker's time."""

import time
from collections.abc import Awaitable, Callable

from wakeline_broker.core import dates


class Clock:
    """Runs on the monotonic clock, so that a jump of the date reaches it only through `set`."""

    def __init__(
        self,
        monotonic: Callable[[], float] = time.monotonic,
        wall: Callable[[], float] = time.time,
    ) -> None:
        self.monotonic = monotonic
        self._wall = wall
        self._offset = wall() - monotonic()
        self._level_at = 0.0
        self._skips: list[tuple[float, float]] = []

    def now(self) -> float:
        return dates.time_at(self.monotonic() + self._offset, self._level_at)

    def date(self) -> float:
        return self.monotonic() + self._offset

    def lead(self) -> float:
        """How far the time is ahead of the date, since that jumped back."""
        date = self.date()
        return dates.time_at(date, self._level_at) - date

    def at(self, date: float) -> float:
        """What the time will be at a date."""
        return dates.time_at(date, self._level_at) if self.lead() else date

    def skipped(self, seconds: float) -> float:
        """How far the time has jumped forwards within the last so many seconds."""
        since = self.monotonic() - seconds
        return sum(skip for moment, skip in self._skips if moment > since)

    def ago(self, seconds: float) -> float:
        """The time before which everything is really that old."""
        return self.now() - seconds - self.skipped(seconds)

    async def drift(self, source: Callable[[], Awaitable[float]] | None) -> float:
        """The least change of the date that agrees with a reading of the source, or the machine."""
        before = self.monotonic()
        reading = await source() if source else self._wall()
        after = self.monotonic()
        return min(max(self._offset, reading - after), reading - before) - self._offset

    def set(self, drift: float, level_at: float | None = None) -> None:
        self._offset += drift
        self._level_at = self._level_at if level_at is None else level_at

    def note_skip(self, seconds: float) -> None:
        self._skips.append((self.monotonic(), seconds))
        if len(self._skips) > 100:  # Counting one as later than it was errs on the safe side.
            (_, first), (moment, second) = self._skips[:2]
            self._skips[:2] = [(moment, first + second)]
