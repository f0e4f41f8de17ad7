"""Leasing the jobs that a claim chose, on SQLite."""

from functools import lru_cache

from wakeline_broker.contract import Claim, Lease, Origin, Reason, Retry, State
from wakeline_stores.sql.claiming.declared import declared
from wakeline_stores.sql.columns import pack, unpack, unpack_labels
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.history import feed
from wakeline_stores.sql.jobs.tallies import tally_moves
from wakeline_stores.sql.journals import names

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
_packed = lru_cache(maxsize=1024)(pack)


async def take(
    db: Session, claim: Claim, seqs: list[int], limited: bool, now: float
) -> list[Lease]:
    """Lease these waiting jobs, in this order. `limited` says that they count against a limit."""
    by_name = declared(claim).by_name
    queue, expires_at = claim.queue, now + claim.lease_seconds
    leases, rows = [], []
    for worker_id, row in zip(claim.slots, await db.fetch(_CHOSEN, seqs), strict=False):
        (seq, attempt, id, name, key, own_retry, own_timeout, due_at, has_children, content_type,
         encoding, payload, origin, enqueued_at, tags, asked_for, checkpoint, failures
        ) = row  # fmt: skip
        policy = by_name[asked_for]
        retry, attempts = _packed(policy.retry), policy.retry.attempts
        timeout = own_timeout or policy.timeout
        if own_retry:
            retry, attempts = own_retry, unpack(own_retry, Retry).attempts
        leases.append(
            Lease(seq, attempt, worker_id, id, name, queue, key, payload, content_type, encoding,
                  timeout, checkpoint, origin and unpack(origin, Origin), due_at, claim.stamp,
                  enqueued_at, unpack_labels(tags) if tags else (), attempts - (failures or 0),
                  names.MARK in asked_for)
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
