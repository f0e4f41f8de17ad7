"""What has happened since the trends were last written, for each queue and name.

Every job passes through `started` and `succeeded`, so their loops call nothing.
"""

from collections import defaultdict
from collections.abc import Iterable

from wakeline_broker.contract import FAILED, Activity, Lease, Reason, Run
from wakeline_broker.core.machine import TRANSITIONS
from wakeline_broker.core.trends import FINEST, Moment

# An attempt has failed if it ended for a reason for which its job can fail.
_FAILURES = {reason for (_, reason), states in TRANSITIONS.items() if states & FAILED}
_MOST_STARTS = 60
"""More pile up only while the store takes none, and the oldest are then dropped."""

_ByQueueAndName = defaultdict[str, defaultdict[str, Activity]]


class RecentActivity:
    def __init__(self) -> None:
        self._by_start: dict[int, _ByQueueAndName] = {}

    def started(self, queue: str, leases: Iterable[Lease], now: float) -> None:
        by_name = self._at(now)[queue]
        for lease in leases:
            if (due_at := lease.due_at) is not None:
                activity = by_name[lease.name]
                activity.waits += 1
                if (wait := now - due_at) > 0:
                    activity.waited += wait
                    if wait > activity.longest_wait:
                        activity.longest_wait = wait

    def succeeded(self, runs: Iterable[Run], now: float) -> None:
        by_queue = self._at(now)
        for run in runs:
            activity = by_queue[run.queue][run.name]
            activity.succeeded += run.jobs
            activity.runs += run.jobs
            if (ran := now - run.started_at) > 0:
                activity.ran += ran * run.jobs
                if ran > activity.longest_run:
                    activity.longest_run = ran

    def ended(
        self, queue: str, name: str, reason: Reason, ran: float | None, jobs: int, now: float
    ) -> None:
        """`ran` is None if it is not known how long each of these attempts ran."""
        these = Activity(jobs * (reason is Reason.SUCCEEDED), jobs * (reason in _FAILURES))
        if ran is not None:
            these.runs, these.ran, these.longest_run = jobs, jobs * max(0.0, ran), max(0.0, ran)
        self._at(now)[queue][name].add(these)

    def take(self) -> dict[Moment, Activity]:
        by_start, self._by_start = self._by_start, {}
        return {
            (start, queue, name): activity
            for start, by_queue in by_start.items()
            for queue, by_name in by_queue.items()
            for name, activity in by_name.items()
        }

    def _at(self, now: float) -> _ByQueueAndName:
        start = int(now // FINEST) * FINEST
        if start not in self._by_start:
            if len(self._by_start) == _MOST_STARTS:
                del self._by_start[min(self._by_start)]
            self._by_start[start] = defaultdict(lambda: defaultdict(Activity))
        return self._by_start[start]
