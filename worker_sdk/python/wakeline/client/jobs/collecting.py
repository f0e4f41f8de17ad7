"""Collects the results of many jobs in order, a thousand to a call.

It takes what has ended, and then waits for the first job that has not, as `result()` would. So
outboxes, deadlocks and every error are dealt with just as they are there.
"""

import time
from collections.abc import Iterable
from typing import Any, TypeVar

from wakeline.client.jobs.endings import MOST_WATCHED, Ending, endings_in, watch
from wakeline.client.jobs.handle import Handle
from wakeline.client.jobs.waiting import relay_patience, wait_for_job
from wakeline.errors import BrokerUnavailable, Deadlock, ResultTimeout, WakelineError
from wakeline.transport.polling import Poller
from wakeline.transport.procedures import Procedure

T = TypeVar("T")

# Between looks, for each job that had not ended. It is several times what a look at it costs.
_REST_PER_JOB = 0.00002


def collect(
    poller: Poller, handles: Iterable[Handle[T]], return_exceptions: bool
) -> Procedure[list[T | WakelineError]]:
    listed = list(handles)
    for handle in listed:
        if not isinstance(handle, Handle):
            given = type(handle).__name__
            raise TypeError(f"expected a job's Handle, got {given}; for an id, use app.handle(id)")
    ids = (handle.id for handle in listed)
    errors = yield from poller.connection.before_waits(ids, poller.timeout, return_exceptions)
    collector = _Collector(poller, return_exceptions)
    results: list[T | WakelineError] = []
    for start in range(0, len(listed), MOST_WATCHED):
        page = listed[start : start + MOST_WATCHED]
        collector.begin(page, errors)
        for handle in page:
            while (ending := collector.endings.get(handle.id)) is None:
                yield from collector.advance(handle)
            try:
                if isinstance(ending, WakelineError):
                    raise ending
                results.append(ending.result(handle._decode))
            except WakelineError as error:
                if not return_exceptions:
                    raise
                results.append(error)
    return results


class _Collector:
    """Finds out how the jobs of one page after another have ended."""

    def __init__(self, poller: Poller, return_exceptions: bool) -> None:
        self._poller = poller
        self._return_exceptions = return_exceptions
        self._relay = relay_patience(poller)
        self._outage: ResultTimeout | None = None
        self.begin([], {})

    def begin(self, page: list[Handle[Any]], errors: dict[str, WakelineError]) -> None:
        self._ids = list(dict.fromkeys(handle.id for handle in page))
        self.endings: dict[str, Ending | WakelineError] = {
            id: errors[id] for id in self._ids if id in errors
        }
        self._absent: set[str] = set()
        self._refused = False
        self._look_at: float | None = 0.0
        """When to look at the page again. None while the last look is as good as a new one."""

    def advance(self, first: Handle[Any]) -> Procedure[None]:
        """Takes one step towards the ending of the first job that has none."""
        poller = self._poller
        if self._outage:
            self.endings[first.id] = self._outage
        elif self._look_at is not None and not self._refused:
            if (rest := self._look_at - time.monotonic()) > 0:
                yield from poller.sleep(rest)
            yield from self._look()
        elif self._return_exceptions and not poller.left() and self._is_only_late(first):
            message = f"job {first.id} has not ended after {poller.timeout:g} s"
            self.endings[first.id] = ResultTimeout(message)
        else:
            yield from self._wait(first)

    def _is_only_late(self, handle: Handle[Any]) -> bool:
        return not self._refused and (handle._expected or handle.id not in self._absent)

    def _look(self) -> Procedure[None]:
        poller = self._poller
        ids = self._ids = [id for id in self._ids if id not in self.endings]
        try:
            response = yield from poller.ask(lambda: watch(poller, ids), "no results")
        except ResultTimeout as outage:
            self._outage = outage
        except BrokerUnavailable:
            raise
        except WakelineError:  # It may be about one of them, so each must be asked for alone.
            self._refused = True
        else:
            self.endings |= endings_in(response, ids)
            self._absent = {ids[index] for index in response.absent}
            self._look_at = 0.0 if response.more else None

    def _wait(self, handle: Handle[Any]) -> Procedure[None]:
        poller, had_time = self._poller, self._poller.left()
        look_at = time.monotonic() + _REST_PER_JOB * (len(self._ids) - 1)
        try:
            relay = self._relay if handle._expected else None
            self.endings[handle.id] = yield from wait_for_job(poller, handle.id, relay)
        except (BrokerUnavailable, Deadlock):
            raise
        except WakelineError as error:
            self.endings[handle.id] = error
            if had_time and not poller.left():
                self._look_at = 0.0
        else:
            self._relay.renew()
            self._look_at = look_at
