"""The overview: what is wrong, the totals, the queues furthest behind and the charts."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from wakeline_broker.contract import State
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.core.trends import PERIODS
from wakeline_broker.dashboard.extension_api import Banner, Page, Values, Visit
from wakeline_broker.dashboard.pages import charts, time_axis
from wakeline_broker.dashboard.rendering import link
from wakeline_broker.dashboard.wording import counted, duration, shorten
from wakeline_broker.operations.observers import ObserverView
from wakeline_broker.operations.queues import QueueView

_QUEUES = 10
_ALERTS = 3
_SUGGESTIONS = 1000
_OLD_TRANSACTION = 60.0


async def overview(visit: Visit) -> Values:
    reads = visit.reads
    queues = sorted(await reads.queues(), key=_furthest_behind)
    alerts = [*_unserved(queues), *islice(_stuck(await reads.observers()), _ALERTS)]
    if (age := await reads.oldest_transaction() or 0) >= _OLD_TRANSACTION:
        text = (
            f"A database transaction has been open for {duration(age)}. Claims slow down until "
            "it ends; find it in pg_stat_activity."
        )
        alerts.insert(0, Banner(text, "warn"))
    return {
        "alerts": alerts,
        "states": list(State),
        "totals": sum((view.jobs for view in queues), Counter[State]()),
        "workers": len(await reads.workers()),
        "queues": queues[:_QUEUES],
        "more_queues": len(queues[_QUEUES:]),
        **await _charts(visit, queues),
    }


async def _charts(visit: Visit, queues: list[QueueView]) -> Values:
    period = visit.query.get("period", "1h")
    queue, name = (visit.query.get(field, "").strip() for field in ("queue", "name"))
    names = {each for view in queues if queue in ("", view.settings.name) for each in view.names}
    form: dict[str, object] = {
        "chosen": {"period": period, "queue": queue, "name": name},
        "periods": {key: duration(each.seconds) for key, each in PERIODS.items()},
        "known_queues": sorted(view.settings.name for view in queues[:_SUGGESTIONS]),
        "known_names": sorted(names)[:_SUGGESTIONS],
    }
    try:
        starts, bars = await visit.reads.activity(period, queue, name)
    except Refusal as refusal:  # The rest of the overview still stands.
        return form | {"charts": [], "no_charts": f"No charts: {refusal}."}
    if bars is None:
        return form | {
            "charts": [],
            "no_charts": "This store keeps no history of throughput and times.",
        }
    zone = time_axis.zone_of(visit.request)
    return form | {
        "charts": charts.of(bars),
        "bar_width": starts.step,
        "spans": time_axis.spans(starts, zone),
        "ticks": time_axis.ticks(starts, zone),
        "zone": zone,
    }


def _furthest_behind(view: QueueView) -> tuple[float, bool]:
    """Of those that are not behind at all, the ones at work come first."""
    return view.oldest_due_at or math.inf, not view.jobs[State.LEASED]


def _unserved(queues: list[QueueView]) -> Iterator[Banner]:
    stranded = [view for view in queues if view.stranded]
    for view in stranded[:_ALERTS]:
        name, names = view.settings.name, shorten(", ".join(view.names_without_worker), 100)
        text = f"No worker takes {names} from the queue {name}."
        yield Banner(text, "bad", link("/jobs", queue=name, state=State.SCHEDULED))
    if more := len(stranded[_ALERTS:]):
        yield Banner(
            f"No worker takes some jobs of {counted(more, 'more queue')}.", "bad", "/queues"
        )


def _stuck(observers: list[ObserverView]) -> Iterator[Banner]:
    for observer, _ in observers:
        if observer.lost:
            yield Banner(f"The observer {observer.id} has lost transitions.", "bad", "/observers")
        elif dead := observer.dead_deliveries:
            deliveries = counted(dead, "dead delivery", "dead deliveries")
            text = f"The observer {observer.id} has {deliveries}."
            yield Banner(text, "warn", link("/observers/dead-deliveries", observer=observer.id))


PAGES = [Page("/", "overview.html", overview, live=True)]
