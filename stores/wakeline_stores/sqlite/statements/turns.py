"""Turns between keys on SQLite: loads lanes for the core to deal from, and parks them."""

import math
from typing import NamedTuple

from wakeline_broker.contract import Claim, Deal, KeyMeter, Lane, Limits, Meter, Waiting
from wakeline_stores.sql.claiming import key_meters, lanes
from wakeline_stores.sql.claiming.declared import declared
from wakeline_stores.sql.database import Session
from wakeline_stores.sqlite.statements.line import InLine

_OPEN = "wl.lanes INDEXED BY wl.lanes_next WHERE queue = $1 AND NOT blocked"
# $3 is the claim's time, and $4 the meter's turn time.
_DUE = "turn_at <= $4 AND (turn_at <= $3 OR woken_at <= $3)"
# Hops from one name and priority to the next, and past all the priorities of another's name.
_NEXT_LANES = f"""
    WITH RECURSIVE level (name, priority, turn_at, own) AS (
        SELECT '', 0, NULL, false
        UNION ALL
        SELECT l.name, l.priority, l.turn_at, l.name IN (SELECT value FROM json_each($2))
        FROM level CROSS JOIN wl.lanes l WHERE l.rowid = coalesce(
            (SELECT rowid FROM {_OPEN} AND level.own AND name = level.name
             AND priority > level.priority ORDER BY priority, turn_at LIMIT 1),
            (SELECT rowid FROM {_OPEN} AND name > level.name
             ORDER BY name, priority, turn_at LIMIT 1))
    )
    SELECT priority, name, turn_at, turn_at <= $3 OR turn_at <= $4 AND EXISTS (
        SELECT 1 FROM {_OPEN} AND name = level.name AND priority = level.priority AND {_DUE})
    FROM level WHERE own
"""
_NEXT_KEYS = f"""
    SELECT l.key FROM json_each($2) CROSS JOIN wl.lanes l
    WHERE l.rowid IN (SELECT rowid FROM {_OPEN} AND name = value AND priority = $5 AND {_DUE}
                      ORDER BY turn_at, turn, first_seq LIMIT $6)
    ORDER BY l.turn_at, l.turn, l.first_seq
"""
# The `+` keeps the planner to the index on keys.
_LOAD = f"""
    SELECT l.rowid, l.key, l.name, l.turn_at, l.turn, l.first_seq, l.woken_at,
           w.seq, w.due_at, w.size, {lanes.RESUMES}, m.tokens, m.tokens_at, m.snoozed_until
    FROM json_each($2) keys CROSS JOIN wl.lanes l ON l.queue = $1 AND l.key = keys.value
    LEFT JOIN wl.key_meters m ON m.queue = $1 AND m.key = l.key
    LEFT JOIN wl.waiting w ON w.seq IN (
        SELECT seq FROM wl.waiting
        WHERE name = l.name AND queue = $1 AND key = l.key AND priority = $3 AND NOT awaiting
        ORDER BY due_at, seq LIMIT $4)
    WHERE +l.priority = $3 AND NOT +l.blocked
"""
_PARK = "UPDATE wl.lanes SET turn_at = ?, turn = ?, blocked = ?, woken_at = ? WHERE rowid = ?"
_DROP = "DELETE FROM wl.lanes WHERE rowid = ?"


class NextLane(NamedTuple):
    """The earliest turn among a queue's lanes of one priority and name."""

    priority: int
    name: str
    turn_at: float
    is_due: bool


async def next_lanes(db: Session, claim: Claim, meter: Meter, now: float) -> list[NextLane]:
    names = declared(claim).names
    rows = await db.fetch(_NEXT_LANES, claim.queue, names, now, meter.turn_time(now))
    return list(map(NextLane._make, rows))


async def deal(
    db: Session,
    claim: Claim,
    due: list[NextLane],
    in_line: list[InLine],
    limits: Limits,
    meter: Meter,
    now: float,
) -> Deal:
    """Choose from the keys whose turn it is at the highest due priority, and park their lanes."""
    queue, wanted = claim.queue, len(claim.slots)
    priority = max([max(due).priority, *(job.priority for job in in_line[:1])])
    names = [each.name for each in due if each.priority == priority]
    unkeyed = [Waiting(*job[:3]) for job in in_line if job.priority == priority]

    rows = await db.fetch(_NEXT_KEYS, queue, names, now, meter.turn_time(now), priority, wanted)
    keys = list(dict.fromkeys(key for (key,) in rows))[:wanted]
    depth = math.ceil(wanted / (len(keys) + bool(unkeyed)))
    per_key = 1 if limits.ordered else limits.per_key
    if per_key and not unkeyed:
        depth = min(depth, per_key)
    loaded = await _load(db, claim, priority, keys, depth)
    offered = list(loaded.values())
    if unkeyed:
        # Jobs without a key have no rows in `lanes`. They share one turn, which the meter keeps.
        turn = max(meter.unkeyed_turn_at, unkeyed[0].due_at), meter.unkeyed_turn, unkeyed[0].seq
        offered.append(Lane("", "", priority, *turn, unkeyed))
    standings = await lanes.standings(db, queue, keys, bool(limits.ordered)) if per_key else {}

    dealt = claim.rules.deal(
        offered,
        standings,
        limits,
        meter,
        wanted=wanted,
        depth=depth,
        max_bytes=claim.max_bytes,
        now=now,
    )
    rowids = {(lane.key, lane.name): rowid for rowid, lane in loaded.items()}
    parked = [
        (e.turn_at, e.turn, e.blocked, e.woken_at, rowids[e.key, e.name]) for e in dealt.parked
    ]
    await db.execute_batch(_PARK, parked)
    await db.execute_batch(_DROP, [(rowids[e.key, e.name],) for e in dealt.emptied])
    if dealt.spendings:
        await key_meters.spend(db, queue, dealt.spendings)
    return dealt


async def _load(
    db: Session, claim: Claim, priority: int, keys: list[str], depth: int
) -> dict[int, Lane]:
    """These keys' lanes of the claim's names, by rowid."""
    names = declared(claim).by_name
    loaded: dict[int, Lane] = {}
    rows = await db.fetch(_LOAD, claim.queue, keys, priority, depth + 1)
    for row in rows:
        (rowid, key, name, turn_at, turn, first_seq, woken_at, seq, due_at, size, resumes,
         tokens, tokens_at, snoozed_until) = row  # fmt: skip
        if name not in names:
            continue
        if (lane := loaded.get(rowid)) is None:
            lane = loaded[rowid] = Lane(key, name, priority, turn_at, turn, first_seq, [])
            lane.woken_at = woken_at
            if tokens is not None:
                lane.key_meter = KeyMeter(tokens, tokens_at, snoozed_until)
        if seq is not None:
            lane.jobs.append(Waiting(seq, due_at, size, bool(resumes)))
    for lane in loaded.values():
        lane.jobs.sort(key=lambda job: (job.due_at, job.seq))
    return loaded
