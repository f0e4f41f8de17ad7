"""A whole claim on SQLite, by the core's rules.

`line.py` chooses among the jobs without keys, `turns.py` among keys, and `take.py` leases them.
"""

from msgspec.structs import replace

from wakeline_broker.contract import Claim, Claimed, Lease, Limits, Meter
from wakeline_stores.sql.claiming import lanes, queues
from wakeline_stores.sql.claiming.declared import declared
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.deadlines.claiming import LATE_JOBS_FIRST
from wakeline_stores.sql.jobs import tallies
from wakeline_stores.sqlite.statements import line, turns
from wakeline_stores.sqlite.statements.take import take

_PASSES = 8

_SAVE_METER = """
    INSERT INTO wl.meters (queue, record) VALUES ($1, $2)
    ON CONFLICT (queue) DO UPDATE SET record = excluded.record
"""
_RESUMED = """
    SELECT count(*) FROM json_each($1) CROSS JOIN wl.leases l CROSS JOIN wl.journals jn
    WHERE l.seq = value AND jn.seq = l.seq AND jn.suspended_in = l.attempt - 1
"""
_KEYS = """
    SELECT EXISTS (SELECT 1 FROM wl.lanes INDEXED BY wl.lanes_next
                   WHERE queue = $1 AND NOT blocked),
           EXISTS (SELECT 1 FROM wl.wakeups WHERE queue = $1),
           EXISTS (SELECT 1 FROM wl.waiting INDEXED BY wl.waiting_deadlines
                   WHERE queue = $1 AND start_by IS NOT NULL AND NOT awaiting)
"""
_LATE = """
    SELECT 1 FROM json_each($2) CROSS JOIN wl.waiting INDEXED BY wl.waiting_deadlines
    WHERE queue = $1 AND name = value AND start_by <= $3 AND NOT awaiting LIMIT 1
"""


async def claim(db: Session, claim: Claim, now: float) -> Claimed:
    queue, before, running = await queues.state(db, claim.queue)
    allowed, next_due = claim.rules.allowance(queue, before, running, now)
    if not allowed or not claim.slots:
        return Claimed([], next_due)
    if allowed < len(claim.slots):
        claim = replace(claim, slots=claim.slots[: int(allowed)])

    claimed, meter = await _fill(db, claim, queue.limits, before, now)
    if claimed is LATE_JOBS_FIRST:
        return claimed
    started = len(claimed.leases)
    resumed = 0
    if queue.limits.rate and (seqs := [each.seq for each in claimed.leases if each.has_journal]):
        [(resumed,)] = await db.fetch(_RESUMED, seqs)
    meter = claim.rules.spend(queue, meter, started - resumed, now)
    if meter != before:
        await db.execute(_SAVE_METER, claim.queue, pack(meter))
    _, next_allowed = claim.rules.allowance(queue, meter, running + started, now)
    if claimed.next_due is None or next_allowed is None:
        return Claimed(claimed.leases, None)
    return Claimed(claimed.leases, max(claimed.next_due, next_allowed))


async def _fill(
    db: Session, claim: Claim, limits: Limits, meter: Meter, now: float
) -> tuple[Claimed, Meter]:
    """Each pass takes from one priority. With no lane's turn come, one takes all that is left."""
    [(has_lanes, lanes_changed, has_deadlines)] = await db.fetch(_KEYS, claim.queue)
    if has_deadlines and await db.fetch(_LATE, claim.queue, declared(claim).names, now):
        return LATE_JOBS_FIRST, meter
    up_to_date = not lanes_changed or await lanes.fold(db, {claim.queue: meter}, now)
    # The end of a lease makes no room under a rate for each key.
    limited = limits != Limits(rate_per_key=limits.rate_per_key)
    leases: list[Lease] = []
    next_due: float | None = now
    for _ in range(_PASSES if up_to_date else 0):
        unkeyed, next_due = await line.next_in_line(db, claim, now)
        first = await turns.next_lanes(db, claim, meter, now) if has_lanes or lanes_changed else []
        if due := [each for each in first if each.is_due]:
            deal = await turns.deal(db, claim, due, unkeyed, limits, meter, now)
            seqs, meter, lanes_changed, next_due = deal.seqs, deal.meter, True, now
        else:
            seqs = [job.seq for job in unkeyed]
            next_due = line.earliest(next_due, *(each.turn_at for each in first))
        new = await take(db, claim, seqs, limited, now) if seqs else []
        leases += new
        if not due:
            break
        room = claim.max_bytes - sum(lease.size for lease in new)
        claim = replace(claim, slots=claim.slots[len(new) :], max_bytes=room)
        if not claim.slots or room <= 0:
            break
    if lanes_changed and not leases:
        await tallies.stir(db, [claim.queue])
    return Claimed(leases, next_due), meter
