"""Leasing jobs on SQLite."""

from itertools import groupby

from wakeline_broker.contract import Claim, Claimed, Lease, Origin, Reason, Retry, State
from wakeline_stores.sql.claiming import due_times
from wakeline_stores.sql.columns import pack, unpack, unpack_labels
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.history import feed
from wakeline_stores.sql.jobs.tallies import tally_moves

_CANDIDATES = """
    SELECT w.seq, w.size FROM json_each($2) names CROSS JOIN wl.waiting w
    WHERE w.seq IN (SELECT seq FROM wl.waiting
                    WHERE name = names.value AND queue = $1 AND key = '' AND priority = $3
                      AND due_at <= $4 AND NOT awaiting
                    ORDER BY due_at, seq LIMIT $5)
    ORDER BY w.due_at, w.seq LIMIT $5
"""
_CHOSEN = """
    SELECT w.seq, w.attempt + 1, j.id, j.name, j.key, j.retry, j.timeout, w.due_at, w.has_children,
           j.content_type, j.encoding, j.payload, j.origin, j.enqueued_at, j.tags, w.name,
           CASE WHEN w.attempt > 0 THEN (SELECT checkpoint FROM wl.details WHERE seq = w.seq) END,
           CASE WHEN w.attempt > 0 THEN (SELECT failures FROM wl.details WHERE seq = w.seq) END
    FROM json_each($1) chosen CROSS JOIN wl.waiting w CROSS JOIN wl.jobs j
    WHERE w.seq = chosen.value AND j.seq = w.seq
"""
_HOLD = """
    INSERT INTO wl.leases (seq, attempt, worker_id, id, name, queue, key, retry, due_at, started_at,
                           expires_at, timeout_at, limited, has_children, stamp)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
"""


async def lease_next(db: Session, claim: Claim, limited: bool, now: float) -> Claimed:
    first = await due_times.unkeyed(db, claim.queue, claim.names)
    chosen, full = await _choose(db, claim, first, now)
    leases = await lease_chosen(db, claim, chosen, limited, now) if chosen else []
    if full:
        return Claimed(leases, now)
    if leases:
        first = await due_times.unkeyed(db, claim.queue, claim.names)
    return Claimed(leases, min((each.due_at for each in first), default=None))


async def _choose(
    db: Session, claim: Claim, first: list[due_times.FirstDue], now: float
) -> tuple[list[int], bool]:
    """The seqs to lease, and whether they use up the claim's slots or bytes."""
    chosen: list[int] = []
    room = claim.max_bytes
    due = sorted((each for each in first if each.due_at <= now), reverse=True)
    for priority, level in groupby(due, lambda each: each.priority):
        names = [each.name for each in level]
        wanted = len(claim.slots) - len(chosen)
        for seq, size in await db.fetch(_CANDIDATES, claim.queue, names, priority, now, wanted):
            chosen.append(seq)
            room -= size
            if room <= 0:
                return chosen, True
        if len(chosen) == len(claim.slots):
            return chosen, True
    return chosen, False


async def lease_chosen(
    db: Session, claim: Claim, seqs: list[int], limited: bool, now: float
) -> list[Lease]:
    declared = {
        each.name: (pack(each.retry), each.retry.attempts, each.timeout)
        for each in claim.declarations
    }
    queue, expires_at = claim.queue, now + claim.lease_seconds
    leases, rows = [], []
    for worker_id, row in zip(claim.slots, await db.fetch(_CHOSEN, seqs), strict=False):
        (seq, attempt, id, name, key, own_retry, own_timeout, due_at, has_children, content_type,
         encoding, payload, origin, enqueued_at, tags, asked_for, checkpoint, failures
        ) = row  # fmt: skip
        retry, attempts, timeout = declared[asked_for]
        timeout = own_timeout or timeout
        if own_retry:
            retry, attempts = own_retry, unpack(own_retry, Retry).attempts
        leases.append(
            Lease(seq, attempt, worker_id, id, name, queue, key, payload, content_type, encoding,
                  timeout, checkpoint, origin and unpack(origin, Origin), due_at, claim.stamp,
                  enqueued_at, unpack_labels(tags) if tags else (), attempts - (failures or 0))
        )  # fmt: skip
        rows.append(
            (seq, attempt, worker_id, id, name, queue, key, retry, due_at, now, expires_at,
             timeout and now + timeout, limited, has_children, claim.stamp)
        )  # fmt: skip
    await db.execute("DELETE FROM wl.waiting WHERE seq IN (SELECT value FROM json_each($1))", seqs)
    await db.execute_batch(_HOLD, rows)
    entries = [feed.entry(e.job_id, e.name, queue, e.key, e.attempt) for e in leases]
    await feed.append(db, [feed.TransitionRun(State.LEASED, Reason.CLAIMED, entries)], now)
    await tally_moves(db, [(queue, each.name) for each in leases], State.SCHEDULED, State.LEASED)
    return leases
