"""What one of a relay's routes has done since it started."""

import time
from dataclasses import dataclass


@dataclass
class RouteStats:
    published: int = 0
    set_aside: int = 0
    faults: int = 0
    failing_since: float | None = None
    """By the monotonic clock."""

    @property
    def failing_seconds(self) -> float:
        return 0 if self.failing_since is None else time.monotonic() - self.failing_since

    def fail(self) -> None:
        self.faults += 1
        if self.failing_since is None:
            self.failing_since = time.monotonic()
