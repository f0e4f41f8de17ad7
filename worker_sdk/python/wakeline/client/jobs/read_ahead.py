"""Makes a loop of `result()` over jobs that were enqueued together cost few calls.

Once a caller goes from one of them to the next, the outputs of those that follow are fetched along.
A success is final, so only successes are kept, each for one use and only for a moment.
"""

import math
import time
from contextlib import suppress

from wakeline.client.jobs.endings import MOST_WATCHED, Ending, endings_in, watch
from wakeline.errors import WakelineError
from wakeline.transport.polling import Poller
from wakeline.transport.procedures import Procedure

_FRESH_SECONDS = 0.1
_FEWEST = 8


class ReadAhead:
    """Threads may share it without a lock: at worst one of them asks for itself."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids
        self._next = 0
        self._used = 0
        self._fetched: tuple[float, dict[str, Ending]] = -math.inf, {}

    def take(self, poller: Poller, job_id: str) -> Procedure[Ending | None]:
        """None means that the caller must ask for itself."""
        fresh_until, fetched = self._fetched
        if time.monotonic() < fresh_until and (ending := fetched.pop(job_id, None)):
            self._used += 1
            return ending
        start = self._next
        if not start or self.ids[start : start + 1] != [job_id]:
            return None
        # It grows with what was used, so little is fetched in vain.
        ids = self.ids[start : start + min(max(_FEWEST, 4 * self._used), MOST_WATCHED)]
        self._used, self._fetched = 0, (-math.inf, {})
        with suppress(WakelineError):
            endings = endings_in((yield from watch(poller, ids)), ids)
            ending = endings.pop(job_id, None)
            successes = {id: each for id, each in endings.items() if each.unsuccessful is None}
            self._fetched = time.monotonic() + _FRESH_SECONDS, successes
            return ending
        return None

    def passed(self, job_id: str) -> None:
        """A wait for this job is over. Waits that run at once have all begun before that."""
        start = self._next
        if self.ids[start : start + 1] == [job_id]:
            self._next = start + 1
        elif job_id == self.ids[0]:
            self._next = 1
