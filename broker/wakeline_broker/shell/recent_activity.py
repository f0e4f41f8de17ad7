"""What has happened since the trends were last written, for each queue and name."""

from collections import defaultdict
from collections.abc import Iterable

from wakeline_broker.contract import FAILED, Activity, Lease, Reason
from wakeline_broker.core.machine import TRANSITIONS
from wakeline_broker.core.trends import FINEST, Moment

# An attempt has failed if it ended for a reason for which its job can fail.
_FAILURES = {reason for (_, reason), states in TRANSITIONS.items() if states & FAILED}
_MOST = 200_000
"""More pile up only while the store takes none, and are then not counted."""


class RecentActivity:
    def __init__(self) -> None:
        self._counted: dict[Moment, Activity] = {}

    def started(self, queue: str, leases: Iterable[Lease], now: float) -> None:
        by_name: defaultdict[str, list[float]] = defaultdict(list)
        for lease in leases:
            if lease.due_at is not None:
                by_name[lease.name].append(now - lease.due_at)
        for name, waits in by_name.items():
            activity = self._of(queue, name, now)
            activity.waits += len(waits)
            activity.waited += max(0.0, sum(waits))
            activity.longest_wait = max(activity.longest_wait, *waits)

    def ended(
        self, queue: str, name: str, reason: Reason, ran: float | None, now: float, times: int = 1
    ) -> None:
        """`ran` is None if it is not known how long the attempts ran."""
        activity = self._of(queue, name, now)
        if reason is Reason.SUCCEEDED:
            activity.succeeded += times
        elif reason in _FAILURES:
            activity.failed += times
        if ran is not None:
            activity.runs += times
            activity.ran += max(0.0, ran) * times
            activity.longest_run = max(activity.longest_run, ran)

    def take(self) -> dict[Moment, Activity]:
        counted, self._counted = self._counted, {}
        return counted

    def _of(self, queue: str, name: str, now: float) -> Activity:
        moment = int(now // FINEST) * FINEST, queue, name
        if (activity := self._counted.get(moment)) is None:
            activity = Activity()
            if len(self._counted) < _MOST:
                self._counted[moment] = activity
        return activity
