"""Claims, under the queue's lock and by the core's rules.

The SQL that leases the jobs is each engine's own: `postgres/statements/claim.py` and
`sqlite/statements/claim.py`. On PostgreSQL, a claim comes here only if a pause, a limit or a key
needs a decision.
"""

import math

from msgspec.structs import replace

from wakeline_broker.contract import Claim, Claimed, Deal, Lease, Limits, Meter
from wakeline_stores.sql import locks
from wakeline_stores.sql.claiming import due_times, lanes, queues
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Session, writes
from wakeline_stores.sql.jobs import tallies

_PASSES = 8

_SAVE_METER = """
    INSERT INTO wl.meters (queue, record) VALUES ($1, $2)
    ON CONFLICT (queue) DO UPDATE SET record = excluded.record
"""


@writes
async def claim(db: Session, claim: Claim, now: float) -> Claimed:
    return await claim_within(db, claim, now)


async def claim_within(db: Session, claim: Claim, now: float) -> Claimed:
    """A whole claim inside the caller's transaction."""
    await db.lock(locks.queues([claim.queue]))
    queue, before, running = await queues.state(db, claim.queue)
    allowed, next_due = claim.rules.allowance(queue, before, running, now)
    if not allowed or not claim.slots:
        return Claimed([], next_due)
    if allowed < len(claim.slots):
        claim = replace(claim, slots=claim.slots[: int(allowed)])

    limits = queue.limits
    if await _has_keys(db, claim):
        claimed, meter = await _take_turns(db, claim, limits, before, now)
    else:
        claimed = await db.lease_next(claim, limits != Limits(), now)
        meter = before
    started = len(claimed.leases)
    meter = claim.rules.spend(queue, meter, started, now)
    if meter != before:
        await db.execute(_SAVE_METER, claim.queue, pack(meter))
    _, next_allowed = claim.rules.allowance(queue, meter, running + started, now)
    if claimed.next_due is None or next_allowed is None:
        return Claimed(claimed.leases, None)
    return Claimed(claimed.leases, max(claimed.next_due, next_allowed))


async def _take_turns(
    db: Session, claim: Claim, limits: Limits, meter: Meter, now: float
) -> tuple[Claimed, Meter]:
    """Deal until the claim is full or nothing is due. The lanes must be up to date first."""
    folded = await lanes.fold(db, [claim.queue], now)
    leases: list[Lease] = []
    next_due: float | None = now
    lanes_changed = folded.some
    for _ in range(_PASSES if folded.all else 0):
        first = await due_times.keyed_and_unkeyed(db, claim.queue, claim.names)
        if not (due := [each for each in first if each.due_at <= now]):
            next_due = min((each.due_at for each in first), default=None)
            break
        deal = await _deal(db, claim, due, limits, meter, now)
        meter, lanes_changed = deal.meter, True
        if deal.seqs:
            limited = limits != Limits()
            new = await db.lease_chosen(claim, deal.seqs, limited, now)
            leases += new
            room = claim.max_bytes - sum(lease.size for lease in new)
            claim = replace(claim, slots=claim.slots[len(new) :], max_bytes=room)
        if not claim.slots or claim.max_bytes <= 0:
            break
    if lanes_changed and not leases:
        await tallies.stir(db, [claim.queue])
    return Claimed(leases, next_due), meter


async def _deal(
    db: Session,
    claim: Claim,
    due: list[due_times.FirstDue],
    limits: Limits,
    meter: Meter,
    now: float,
) -> Deal:
    """Choose from the keys whose turn it is at the highest due priority, and park their lanes."""
    queue, priority, wanted = claim.queue, max(due).priority, len(claim.slots)
    keyed = [each.name for each in due if each.priority == priority and each.keyed]
    unkeyed = [each.name for each in due if each.priority == priority and not each.keyed]

    keys = await lanes.next_keys(db, queue, keyed, priority, wanted, now)
    depth = math.ceil(wanted / (len(keys) + bool(unkeyed)))
    per_key = 1 if limits.ordered else limits.per_key
    if per_key and not unkeyed:
        depth = min(depth, per_key)
    offered, addresses = await lanes.load(db, queue, claim.names, priority, keys, depth)
    if unkeyed:
        turn = (meter.unkeyed_turn_at, meter.unkeyed_turn)
        offered += await lanes.load_unkeyed(db, queue, unkeyed, priority, depth, turn)
    standings = await lanes.standings(db, queue, keys, bool(limits.ordered)) if per_key else {}

    deal = claim.rules.deal(
        offered,
        standings,
        limits,
        meter,
        wanted=wanted,
        depth=depth,
        max_bytes=claim.max_bytes,
        now=now,
    )
    await lanes.save(db, deal, addresses)
    return deal


async def _has_keys(db: Session, claim: Claim) -> bool:
    query = f"""
        SELECT 1 FROM {db.sql.each("$2", "text")}
        WHERE (SELECT key FROM wl.waiting WHERE name = value AND queue = $1 AND NOT awaiting
               ORDER BY key DESC LIMIT 1) > ''
        LIMIT 1
    """
    return bool(await db.fetch(query, claim.queue, claim.names))
