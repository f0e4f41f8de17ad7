"""Leasing jobs on PostgreSQL. The SQL is in `../schema/0002/61_claim.sql`."""

from itertools import repeat

from wakeline_broker.contract import Claim, Claimed, Lease, Origin
from wakeline_stores.postgres.statements import parameters
from wakeline_stores.sql.claiming.declared import declared
from wakeline_stores.sql.columns import unpack, unpack_labels
from wakeline_stores.sql.database import Row, Session

_AT_ONCE = f"CALL wl.claim({parameters(11)}, {{version}})"
_WITHIN = f"SELECT * FROM wl.claim_within({parameters(11)})"


async def claim_at_once(db: Session, claim: Claim, now: float) -> Claimed:
    """A whole claim outside any transaction."""
    [row] = await db.fetch(_AT_ONCE, *claim_arguments(claim), now, db.history)
    return read_claimed(claim, row)


async def claim(db: Session, claim: Claim, now: float) -> Claimed:
    [row] = await db.fetch(_WITHIN, *claim_arguments(claim), now, db.history)
    return read_claimed(claim, row)


def claim_arguments(claim: Claim) -> tuple[object, ...]:
    """Those of `wl.claim_within`, up to `_now`."""
    workers = {worker_id: n for n, worker_id in enumerate(dict.fromkeys(claim.slots), 1)}
    _, names, retries, timeouts = declared(claim)
    return (
        claim.queue,
        names,
        retries,
        timeouts,
        list(workers),
        [workers[worker_id] for worker_id in claim.slots],
        claim.max_bytes,
        claim.lease_seconds,
        claim.stamp,
    )


def read_claimed(claim: Claim, row: Row) -> Claimed:
    """`row` is what `wl.claim_within` gives."""
    *leased, journaled, next_due = row
    seqs, attempts, ids, names, *columns, origins, due_ats, enqueued_ats, tags, left = leased
    if seqs is None:
        return Claimed([], next_due)
    columns += (
        [origin and unpack(origin, Origin) for origin in origins],
        due_ats,
        repeat(claim.stamp),
        enqueued_ats,
        map(unpack_labels, tags) if any(tags) else repeat(()),
        left,
    )
    if journaled:
        columns.append(map(set(journaled).__contains__, seqs))
    leases = map(Lease, seqs, attempts, claim.slots, ids, names, repeat(claim.queue), *columns)
    return Claimed(list(leases), next_due)
