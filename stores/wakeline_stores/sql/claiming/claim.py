"""Claims, under the queue's lock and by the core's rules."""

import math

from msgspec.structs import replace

from wakeline_broker.contract import Claim, Claimed, Deal, Lease, Limits, Meter
from wakeline_stores.sql import locks
from wakeline_stores.sql.claiming import due_times, lanes, queues
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Database, Session, writes
from wakeline_stores.sql.jobs import tallies

_PASSES = 8

_HAS_KEYS = """
    SELECT 1 FROM unnest($2::text[]) AS value
    WHERE (SELECT key FROM wl.waiting WHERE name = value AND queue = $1 AND NOT awaiting
           ORDER BY key DESC LIMIT 1) > ''
    LIMIT 1
"""
_SAVE_METER = """
    INSERT INTO wl.meters (queue, record) VALUES ($1, $2)
    ON CONFLICT (queue) DO UPDATE SET record = excluded.record
"""


class SqlClaims(Database):
    async def claim(self, claim: Claim, now: float) -> Claimed:
        return await self._claim_by_rules(claim, now)

    @writes
    async def _claim_by_rules(self, db: Session, claim: Claim, now: float) -> Claimed:
        await self._hot.lock(db, locks.queues([claim.queue]))
        queue, before, running = await queues.state(db, claim.queue)
        allowed, next_due = claim.rules.allowance(queue, before, running, now)
        if not allowed or not claim.slots:
            return Claimed([], next_due)
        if allowed < len(claim.slots):
            claim = replace(claim, slots=claim.slots[: int(allowed)])

        limits = queue.limits
        if await db.fetch(_HAS_KEYS, claim.queue, claim.names):
            claimed, meter = await self._take_turns(db, claim, limits, before, now)
        else:
            claimed = await self._hot.take(db, claim, limits != Limits(), now, self._history)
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
        self, db: Session, claim: Claim, limits: Limits, meter: Meter, now: float
    ) -> tuple[Claimed, Meter]:
        """Deal until the claim is full or nothing is due. The lanes must be up to date first."""
        folded = await lanes.fold(db, [claim.queue], now)
        leases: list[Lease] = []
        next_due: float | None = now
        lanes_changed = folded.some
        for _ in range(_PASSES if folded.all else 0):
            first = await due_times.keyed_and_unkeyed(db, claim.queue, claim.names)
            if not (due := [head for head in first if head.due_at <= now]):
                next_due = min((head.due_at for head in first), default=None)
                break
            deal = await _deal(db, claim, due, limits, meter, now)
            meter, lanes_changed = deal.meter, True
            if deal.seqs:
                limited = limits != Limits()
                new = await self._hot.lease(db, claim, deal.seqs, limited, now, self._history)
                leases += new
                room = claim.max_bytes - sum(lease.size for lease in new)
                claim = replace(claim, slots=claim.slots[len(new) :], max_bytes=room)
            if not claim.slots or claim.max_bytes <= 0:
                break
        if lanes_changed and not leases:
            await tallies.stir(db, [claim.queue])
        return Claimed(leases, next_due), meter


async def _deal(
    db: Session, claim: Claim, due: list[due_times.Head], limits: Limits, meter: Meter, now: float
) -> Deal:
    """Choose from the keys whose turn it is at the highest due priority, and park their lanes."""
    queue, priority, wanted = claim.queue, max(due).priority, len(claim.slots)
    keyed = [head.name for head in due if head.priority == priority and head.keyed]
    unkeyed = [head.name for head in due if head.priority == priority and not head.keyed]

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
