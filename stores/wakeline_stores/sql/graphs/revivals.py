"""Bringing back the steps that were cancelled because of a job that has been requeued."""

from collections import defaultdict
from collections.abc import Sequence

from wakeline_broker.contract import Change, Reviver
from wakeline_stores.sql.database import Database, Session, writes
from wakeline_stores.sql.jobs.changes import apply_in
from wakeline_stores.sql.jobs.rows import by_seq


async def revive(store: Database, reviver: Reviver, limit: int, now: float) -> list[Change] | None:
    if not await store.read(lambda db: db.fetch("SELECT seq FROM wl.revivals LIMIT 1")):
        return None
    return await _revive(store, reviver, limit, now)


@writes
async def _revive(db: Session, reviver: Reviver, limit: int, now: float) -> list[Change]:
    await db.lock_graph()
    marked = await db.fetch("SELECT seq FROM wl.revivals ORDER BY seq LIMIT $1", limit)
    seqs = await _with_descendants(db, [seq for (seq,) in marked], limit)
    changes = reviver(await by_seq(db, seqs), await _blockers(db, seqs), now)
    applied = await apply_in(db, changes, now) if changes else []
    # After the changes, which mark some of these again. A parent's seq is below its child's, so
    # the core has seen each of them in the light of those changes.
    await db.execute(f"DELETE FROM wl.revivals WHERE seq {db.sql.in_list('$1')}", seqs)
    return [change for change, held in zip(changes, applied, strict=True) if held]


async def _with_descendants(db: Session, seqs: list[int], limit: int) -> list[int]:
    """Fills the batch with the nearest cancelled ones, or a chain would take a commit a step."""
    query = f"""
        WITH RECURSIVE below (seq) AS (
            SELECT value FROM {db.sql.each("$1", "bigint")}
            UNION
            SELECT edge.child FROM below
            {db.sql.join("wl.ended", "e", "e.seq = below.seq AND e.state || '' = 'cancelled'")}
            {db.sql.join("wl.edges", "edge", "edge.parent = below.seq AND edge.must_succeed")}
        )
        SELECT seq FROM below LIMIT $2
    """
    return sorted({*seqs, *(seq for (seq,) in await db.fetch(query, seqs, limit))})


async def _blockers(db: Session, seqs: Sequence[int]) -> dict[int, set[int]]:
    query = f"""
        SELECT edge.child, edge.parent FROM {db.sql.each("$1", "bigint")}
        {db.sql.join("wl.edges", "edge", "edge.child = value AND edge.must_succeed")}
        WHERE coalesce((SELECT state <> 'succeeded' FROM wl.ended WHERE seq = edge.parent),
                       (SELECT false FROM wl.jobs WHERE seq = edge.parent),
                       (SELECT false FROM wl.succeeded_parents WHERE seq = edge.parent), true)
    """
    blockers: defaultdict[int, set[int]] = defaultdict(set)
    for child, parent in await db.fetch(query, list(seqs)):
        blockers[child].add(parent)
    return blockers
