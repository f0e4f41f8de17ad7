"""Finds how fast a receiver can take requests, from the times that it says "too many"."""

import asyncio
import math
import time
from email.utils import mktime_tz, parsedate_tz

from wakeline.outbox.external.errors import LONGEST_PAUSE, DestinationUnavailable
from wakeline.transport.backoff import Backoff

_FIRST_GAP = 0.01
_SLOWER = 1.4
# What is left of the gap after a second without complaint, so that a raised limit is found.
_FASTER = 0.97


class Pace:
    """Spaces requests out, though not at all until the receiver first complains."""

    def __init__(self) -> None:
        self._gap = 0.0
        self._last_sent = self._slowed_at = self._paused_until = -math.inf
        self._accepted = False
        self._backoff = Backoff(0.05, 5)
        self._line = asyncio.Lock()

    async def take_turn(self, deadline: float) -> float:
        """Returns when to send, with the time. Raises if a pause outlasts `deadline`."""
        async with self._line:
            while True:
                now = time.monotonic()
                if (pause := self._paused_until - now) > 0 and self._paused_until > deadline:
                    raise DestinationUnavailable("it asked for a pause", retry_after=pause)
                if (wait := max(pause, self._last_sent + self._gap_at(now) - now)) <= 0:
                    self._last_sent = now
                    return now
                await asyncio.sleep(wait)

    def note_accepted(self) -> None:
        self._accepted = True
        self._backoff.reset()

    def slow_down(self, sent_at: float, pause: float) -> None:
        now = time.monotonic()
        gap = self._gap_at(now)
        # Requests that were in flight together are one complaint.
        if sent_at >= self._slowed_at:
            # A receiver that takes nothing at all is down, which says nothing of its pace.
            self._gap = max(gap * (_SLOWER if self._accepted else 1), _FIRST_GAP)
            self._slowed_at, self._accepted = now, False
            pause = max(pause, self._backoff.next_delay())
        self._paused_until = max(self._paused_until, now + pause)

    def _gap_at(self, now: float) -> float:
        quiet = max(now - max(self._slowed_at, self._paused_until), 0)
        gap = self._gap * math.pow(_FASTER, quiet)
        return gap if gap > 0.001 else 0  # No sleep is shorter than that.


def seconds_to_wait(retry_after: str) -> float:
    """Reads a Retry-After header, which has seconds or a date. Anything else is 0."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return 0
    return min(seconds, LONGEST_PAUSE) if seconds > 0 else 0
