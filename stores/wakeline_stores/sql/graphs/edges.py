"""The edges from parents to children: resolving them, and reading a job's parents."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, compress, takewhile

from msgspec.structs import replace

from wakeline_broker.contract import (
    Change,
    Content,
    Edge,
    ParentOutput,
    Resolver,
    State,
    Succeeded,
    Success,
)
from wakeline_stores.sql import locks
from wakeline_stores.sql.admin import schedule_jobs
from wakeline_stores.sql.columns import unpack_origin
from wakeline_stores.sql.database import Database, Row, Session, reads, writes
from wakeline_stores.sql.dialect import Dialect
from wakeline_stores.sql.jobs.changes import save
from wakeline_stores.sql.jobs.rows import STATE, by_seq, state_joins
from wakeline_stores.sql.subjobs import ends

EDGES_WITH_A_SUCCESS = 1000
"""A wider fan-out is left to `resolve_edges`, so that no outcome waits long for it."""


async def resolve_edges(
    store: Database, resolver: Resolver, limit: int, now: float
) -> list[Change] | None:
    if not await store.read(lambda db: db.fetch("SELECT id FROM wl.endings LIMIT 1")):
        return None
    return await _resolve(store, resolver, limit, now)


@writes
async def _resolve(db: Session, resolver: Resolver, limit: int, now: float) -> list[Change]:
    await db.lock_graph()
    endings = await db.fetch("SELECT id, seq FROM wl.endings ORDER BY id LIMIT $1", limit)
    seqs = sorted({seq for _, seq in endings})
    await schedule_jobs.forget_ended(db, seqs)
    rows = await db.fetch(_resolvable(db.sql), seqs, limit)
    if len(rows) < limit:
        delete = f"DELETE FROM wl.endings WHERE id {db.sql.in_list('$1')}"
        await db.execute(delete, [id for id, _ in endings])
    return await _resolve_rows(db, rows, resolver, now)


async def release_children(
    db: Session, successes: Sequence[Success], succeeded: Succeeded, resolver: Resolver, now: float
) -> Succeeded:
    """Resolve the edges of jobs that have just succeeded, where a transaction is alone."""
    await db.lock_graph()
    seqs = [success.seq for success in compress(successes, succeeded.recorded)]
    rows = await db.fetch(_resolvable(db.sql), seqs, EDGES_WITH_A_SUCCESS + 1)
    if len(rows) > EDGES_WITH_A_SUCCESS:
        return succeeded
    await schedule_jobs.forget_ended(db, seqs)
    # Their markers are the newest, and there is no index to find them by.
    unmark = f"""DELETE FROM wl.endings
                 WHERE id > (SELECT max(id) FROM wl.endings) - $2 AND seq {db.sql.in_list("$1")}"""
    await db.execute(unmark, seqs, len(seqs))
    changes = await _resolve_rows(db, rows, resolver, now)
    freed = {*succeeded.freed, *(change.after.queue for change in changes if change.reason)}
    return replace(succeeded, freed=sorted(freed), parents=await ends.any_uncounted(db))


async def _resolve_rows(
    db: Session, rows: Sequence[Row], resolver: Resolver, now: float
) -> list[Change]:
    if not rows:
        return []
    await db.lock(locks.queues(row["queue"] for row in rows))
    await db.execute_many(
        "UPDATE wl.edges SET resolved = true WHERE child = $1 AND place = $2",
        [(row["child"], row["place"]) for row in rows],
    )
    edges: defaultdict[int, list[Edge]] = defaultdict(list)
    for child, _, parent_id, must_succeed, state, _ in rows:
        edges[child].append(Edge(parent_id, bool(must_succeed), state and State(state)))
    changes = [
        resolver(child, edges[child.seq], now)
        for child in await by_seq(db, sorted(edges))
        if child.state is State.AWAITING_PARENT
    ]
    await save(db, changes, now)
    return changes


def _resolvable(sql: Dialect) -> str:
    """The unresolved edges of those parents $1 that have ended or are gone."""
    return f"""
        SELECT edge.child, edge.place, CAST(edge.parent_id AS text), edge.must_succeed,
               coalesce(e.state, (SELECT 'succeeded' FROM wl.succeeded_parents WHERE seq = value)),
               child.queue
        FROM {sql.each("$1", "bigint")}
        {sql.left_join("wl.ended", "e", "e.seq = value")}
        {sql.join("wl.edges", "edge", "edge.parent = value AND NOT edge.resolved")}
        {sql.join("wl.jobs", "child", "child.seq = edge.child")}
        WHERE e.seq IS NOT NULL OR (SELECT true FROM wl.jobs WHERE seq = value) IS NULL
        LIMIT $2
    """


@reads
async def parents(
    db: Session, job_id: str, start: int, limit: int, max_bytes: int
) -> list[ParentOutput]:
    sql, its_edges = db.sql, "edge.child = child.seq AND edge.place >= $2 AND edge.place < $3"
    query = f"""
        SELECT edge.place, edge.parent, CAST(edge.parent_id AS text) AS id, j.name, j.origin,
               {STATE} AS state, coalesce(length(e.output), 0) AS size
        FROM wl.jobs child
        {sql.join("wl.edges", "edge", its_edges)}
        {sql.left_join("wl.jobs", "j", "j.seq = edge.parent")}
        {state_joins(sql)}
        WHERE child.id = $1
    """
    rows = sorted(await db.fetch(query, job_id, start, start + limit), key=lambda row: row["place"])
    before = accumulate((row["size"] for row in rows), initial=0)
    rows = rows[: len(list(takewhile(lambda size: size < max_bytes, before)))]
    succeeded = await db.fetch(
        f"SELECT seq, output, content_type, encoding FROM wl.ended WHERE seq {sql.in_list('$1')}",
        [row["parent"] for row in rows if row["state"] == State.SUCCEEDED],
    )
    outputs = {seq: Content(*content) for seq, *content in succeeded}
    return [
        ParentOutput(
            id, name or "", unpack_origin(origin).step, state and State(state), outputs.get(seq)
        )
        for _, seq, id, name, origin, state, _ in rows
    ]


@reads
async def edges_among(db: Session, seqs: Sequence[int]) -> list[tuple[int, int]]:
    among = set(seqs)
    query = f"SELECT parent, child FROM wl.edges WHERE child {db.sql.in_list('$1')}"
    return [(parent, child) for parent, child in await db.fetch(query, [*among]) if parent in among]
