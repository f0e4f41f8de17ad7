"""Leasing jobs on PostgreSQL. The SQL is in `../schema/0002/61_claim.sql`."""

from itertools import repeat

from wakeline_broker.contract import Claim, Claimed, Lease, Origin
from wakeline_stores.postgres.statements import parameters
from wakeline_stores.sql.columns import pack, unpack, unpack_labels
from wakeline_stores.sql.database import Row, Session

_TAKE = f"SELECT * FROM wl.take({parameters(13)})"


async def claim_at_once(db: Session, claim: Claim, now: float) -> Claimed | None:
    """A whole claim outside any transaction, or None if it needs the rules."""
    call = f"CALL wl.claim({parameters(11)}, {{version}})"
    [(done, *columns)] = await db.fetch(call, *claim_arguments(claim), now, db.history)
    return read_claimed(claim, columns) if done else None


async def lease_next(db: Session, claim: Claim, limited: bool, now: float) -> Claimed:
    [row] = await db.fetch(_TAKE, *claim_arguments(claim), now, db.history, limited, None)
    return read_claimed(claim, row)


async def lease_chosen(
    db: Session, claim: Claim, seqs: list[int], limited: bool, now: float
) -> list[Lease]:
    [row] = await db.fetch(_TAKE, *claim_arguments(claim), now, db.history, limited, seqs)
    return read_claimed(claim, row).leases


def claim_arguments(claim: Claim) -> tuple[object, ...]:
    """Those of `wl.claim_within`, up to `_now`."""
    workers = {worker_id: n for n, worker_id in enumerate(dict.fromkeys(claim.slots), 1)}
    return (
        claim.queue,
        claim.names,
        [pack(declaration.retry) for declaration in claim.declarations],
        [declaration.timeout for declaration in claim.declarations],
        list(workers),
        [workers[worker_id] for worker_id in claim.slots],
        claim.max_bytes,
        claim.lease_seconds,
        claim.stamp,
    )


def read_claimed(claim: Claim, row: Row) -> Claimed:
    """`row` is what `wl.claim_within` gives after `done`."""
    seqs, attempts, ids, names, *columns, origins, due_ats, enqueued_ats, tags, left, next_due = row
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
    leases = map(Lease, seqs, attempts, claim.slots, ids, names, repeat(claim.queue), *columns)
    return Claimed(list(leases), next_due)
