"""The overview: what is wrong, the totals and the charts."""

from collections import Counter
from collections.abc import Iterator

from wakeline_broker.contract import State
from wakeline_broker.dashboard.extension_api import Banner, Page, Values, Visit
from wakeline_broker.dashboard.pages import charts
from wakeline_broker.dashboard.rendering import link
from wakeline_broker.dashboard.wording import counted, duration, shorten
from wakeline_broker.operations.observers import ObserverView
from wakeline_broker.operations.queues import QueueView

_QUEUES = 20
_ALERTS = 5
_OLD_TRANSACTION = 60.0


async def overview(visit: Visit) -> Values:
    reads = visit.reads
    queues, trends = await reads.queues(), await reads.trends()
    alerts = [*_unserved(queues), *_stuck(await reads.observers())][:_ALERTS]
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
        "charts": [
            charts.of_counts("Throughput", "good", "succeeded", trends["succeeded"]),
            charts.of_counts("Failed attempts", "bad", "failed", trends["failed"]),
            charts.of_waits(trends["waiting"]),
        ],
        "queues": queues[:_QUEUES],
        "more_queues": len(queues[_QUEUES:]),
    }


def _unserved(queues: list[QueueView]) -> Iterator[Banner]:
    for view in queues:
        if view.names_without_worker and view.oldest_due_at:
            name, names = view.settings.name, shorten(", ".join(view.names_without_worker), 100)
            text = f"No worker takes {names} from the queue {name}."
            yield Banner(text, "bad", link("/jobs", queue=name, state=State.SCHEDULED))


def _stuck(observers: list[ObserverView]) -> Iterator[Banner]:
    for observer, _ in observers:
        if observer.lost:
            yield Banner(f"The observer {observer.id} has lost transitions.", "bad", "/observers")
        elif dead := observer.dead_deliveries:
            deliveries = counted(dead, "dead delivery", "dead deliveries")
            text = f"The observer {observer.id} has {deliveries}."
            yield Banner(text, "warn", link("/observers/dead-deliveries", observer=observer.id))


PAGES = [Page("/", "overview.html", overview, live=True)]
