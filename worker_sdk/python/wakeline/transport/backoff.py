"""How long to wait before trying again, and when to stop trying."""

import random
import time

# An overloaded broker is working through a line, so it is worth a longer wait than an absent one.
OVERLOAD_PATIENCES = 30


class Backoff:
    """Delays that double from `first` up to `longest`, which may be changed between them.

    `jitter` cuts each by up to half, so that those who failed together do not return together.
    """

    def __init__(self, first: float = 0.04, longest: float = 0.5, *, jitter: bool = True) -> None:
        self.longest = longest
        self._first = self._next = first
        self._jitter = jitter

    def next_delay(self) -> float:
        delay = min(self._next, self.longest)
        self._next = delay * 2
        return delay * random.uniform(0.5, 1) if self._jitter else delay

    def reset(self) -> None:
        self._next = self._first


class Patience:
    """Paces the attempts of one outage, and ends them `seconds` after the first fails.

    Each of the `brokers` is tried once without delay, however short the patience.
    """

    def __init__(self, seconds: float, brokers: int = 1) -> None:
        self._untried = brokers - 1
        self._seconds = seconds
        self._deadline: float | None = None
        self._overload_deadline: float | None = None
        self._backoff = Backoff()

    def renew(self) -> None:
        """Some broker has answered, so the patience counts afresh."""
        self._deadline = None

    def delay_in_overload(self) -> float | None:
        """The broker has held the call until it was worth trying again, so this is short."""
        now = time.monotonic()
        if self._overload_deadline is None:
            self._overload_deadline = now + self._seconds * OVERLOAD_PATIENCES
        self.renew()
        return random.uniform(0.01, 0.05) if now < self._overload_deadline else None

    def next_delay(self) -> float | None:
        """None once the patience has run out."""
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self._seconds
        if self._untried:
            self._untried -= 1
            return 0
        if now >= self._deadline:
            return None
        return min(self._backoff.next_delay(), self._deadline - now)
