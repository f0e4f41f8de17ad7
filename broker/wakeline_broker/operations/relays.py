"""The holds by which a relay keeps its jobs from being purged while it may send them again."""

from wakeline_broker.access import Permission
from wakeline_broker.contract import Relays
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs

_LONGEST = 300.0
# Brokers' clocks differ a little, and a job is stored some time after its request is let in.
_BEFORE, _AFTER = 5.0, 30.0


@needs(Permission.ENQUEUE)
async def hold_jobs(caller: Caller, hold_id: str, seconds: float, *, settled: bool) -> float:
    """Gives the time at which the hold closes, or 0 if there is none."""
    runtime, store = caller.runtime, caller.store
    hold_id = f"{caller.principal.name}/{limits.required_label('hold.id', hold_id)}"
    seconds = min(limits.duration("hold.seconds", seconds), _LONGEST)
    if not isinstance(store, Relays):
        return 0
    if not seconds:
        await runtime.guard(store.release_jobs(hold_id))
        return 0
    now = runtime.now()
    until = now + seconds
    queues = caller.principal.queues
    await runtime.guard(
        store.hold_jobs(hold_id, now - _BEFORE, until + _AFTER, afresh=settled, queues=queues)
    )
    return until


def refuse_if_late(now: float, not_after: float) -> None:
    """While a relay was frozen, another may have made its jobs, and they may be purged by now."""
    if not_after and now > not_after:
        raise Refusal(Cause.STORE_UNAVAILABLE, "the relay's hold has closed; claim the rows again")
