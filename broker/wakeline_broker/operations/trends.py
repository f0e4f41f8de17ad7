"""What happened over the last minutes or days."""

from typing import NamedTuple

from wakeline_broker.access import Permission
from wakeline_broker.contract import Activity, Trends
from wakeline_broker.core import limits, trends
from wakeline_broker.core.refusal import invalid
from wakeline_broker.operations import scope
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs


class ActivityView(NamedTuple):
    starts: range
    """When each bar begins."""
    bars: list[Activity] | None
    """None if the store keeps no trends."""


@needs(Permission.VIEW)
async def get_activity(caller: Caller, period: str, queue: str, name: str) -> ActivityView:
    """Without a queue, of all that the caller reaches. Without a name, of every name."""
    if (chosen := trends.PERIODS.get(period)) is None:
        raise invalid("period", period, f"one of {', '.join(trends.PERIODS)}")
    if queue:
        scope.require_queue(caller, queue)
    reached = caller.principal.queues
    queues = [queue] if queue or reached is None else sorted(filter(None, reached))
    if limits.label("name", name):
        chosen = chosen.for_a_name()
    starts = chosen.starts(caller.runtime.now())
    if not isinstance(store := caller.store, Trends):
        return ActivityView(starts, None)
    found = await caller.read(store.activity, chosen.step, queues, name, starts.start)
    return ActivityView(starts, trends.bars(starts, found))
