"""Resolving edges, and reading parents and workflows."""

from collections import defaultdict
from itertools import accumulate, takewhile

from wakeline_broker.contract import (
    Change,
    Content,
    Edge,
    Origin,
    ParentOutput,
    Resolver,
    State,
    Workflow,
)
from wakeline_stores.sql import locks
from wakeline_stores.sql.admin import schedule_jobs
from wakeline_stores.sql.columns import unpack
from wakeline_stores.sql.database import Session, reads, writes
from wakeline_stores.sql.graphs.workflows import SqlSteps
from wakeline_stores.sql.jobs.changes import SqlChanges
from wakeline_stores.sql.jobs.rows import BY_SEQ, STATE, STATE_JOINS, select_jobs

_RESOLVABLE = """
    SELECT edge.child, edge.place, edge.parent_id::text, edge.must_succeed,
           coalesce(e.state, (SELECT 'succeeded' FROM wl.succeeded_parents WHERE seq = value)),
           child.queue
    FROM unnest($1::bigint[]) AS value
    LEFT JOIN wl.ended e ON e.seq = value
    JOIN wl.edges edge ON edge.parent = value AND NOT edge.resolved
    JOIN wl.jobs child ON child.seq = edge.child
    WHERE e.seq IS NOT NULL OR (SELECT true FROM wl.jobs WHERE seq = value) IS NULL
    LIMIT $2
"""
_PARENTS = f"""
    SELECT edge.place, edge.parent, edge.parent_id::text, j.name, j.origin, {STATE},
           coalesce(length(e.output), 0)
    FROM wl.jobs child
    JOIN wl.edges edge ON edge.child = child.seq AND edge.place >= $2 AND edge.place < $3
    LEFT JOIN wl.jobs j ON j.seq = edge.parent
    {STATE_JOINS}
    WHERE child.id = $1
"""
_STEPS = f"""
    SELECT j.workflow_id, {STATE}, count(*), max(e.ended_at)
    FROM unnest($1::text[]) AS value
    JOIN wl.steps j ON j.workflow_id = value
    {STATE_JOINS}
    GROUP BY 1, 2
"""


class SqlGraphs(SqlChanges, SqlSteps):
    async def resolve_edges(
        self, resolver: Resolver, limit: int, now: float
    ) -> list[Change] | None:
        if not await self._read(lambda db: db.fetch("SELECT id FROM wl.endings LIMIT 1")):
            return None
        return await self._resolve(resolver, limit, now)

    @writes
    async def _resolve(
        self, db: Session, resolver: Resolver, limit: int, now: float
    ) -> list[Change]:
        await self._hot.lock_graph(db)
        endings = await db.fetch("SELECT id, seq FROM wl.endings ORDER BY id LIMIT $1", limit)
        seqs = sorted({seq for _, seq in endings})
        await schedule_jobs.forget_ended(db, seqs)
        rows = await db.fetch(_RESOLVABLE, seqs, limit)
        if len(rows) < limit:
            await db.execute("DELETE FROM wl.endings WHERE id = ANY($1)", [id for id, _ in endings])
        if not rows:
            return []

        await self._hot.lock(db, locks.queues(row[5] for row in rows))
        await db.execute_many(
            "UPDATE wl.edges SET resolved = true WHERE child = $1 AND place = $2",
            [(row[0], row[1]) for row in rows],
        )
        edges: defaultdict[int, list[Edge]] = defaultdict(list)
        for child, _, parent_id, must_succeed, state, _ in rows:
            edges[child].append(Edge(parent_id, bool(must_succeed), state and State(state)))
        changes = [
            resolver(child, edges[child.seq], now)
            for child in await select_jobs(db, BY_SEQ, sorted(edges))
            if child.state is State.AWAITING_PARENT
        ]
        await self._make(db, changes, now)
        return changes

    @reads
    async def parents(
        self, db: Session, job_id: str, start: int, limit: int, max_bytes: int
    ) -> list[ParentOutput]:
        rows = sorted(map(tuple, await db.fetch(_PARENTS, job_id, start, start + limit)))
        before = accumulate((row[6] for row in rows), initial=0)
        rows = rows[: len(list(takewhile(lambda size: size < max_bytes, before)))]
        outputs = {
            seq: Content(output, content_type, encoding)
            for seq, output, content_type, encoding in await db.fetch(
                "SELECT seq, output, content_type, encoding FROM wl.ended WHERE seq = ANY($1)",
                [row[1] for row in rows if row[5] == State.SUCCEEDED],
            )
        }
        return [
            ParentOutput(
                parent_id,
                name or "",
                (unpack(origin, Origin) or Origin()).step,
                state and State(state),
                outputs.get(seq),
            )
            for _, seq, parent_id, name, origin, state, _ in rows
        ]

    @reads
    async def workflows(
        self,
        db: Session,
        *,
        workflow_id: str = "",
        name: str = "",
        before: int = 2**63 - 1,
        limit: int = 1,
    ) -> list[Workflow]:
        which = "id = $1" if workflow_id else "name = $1" if name else "$1 = ''"
        rows = await db.fetch(
            f"""SELECT id, name, enqueued_at, seq FROM wl.workflows
                WHERE {which} AND seq < $2 {"" if workflow_id else "ORDER BY seq DESC"} LIMIT $3""",
            workflow_id or name,
            before,
            limit,
        )
        steps: defaultdict[str, dict[State, int]] = defaultdict(dict)
        ends: defaultdict[str, list[float]] = defaultdict(list)
        for id, state, count, ended_at in await db.fetch(_STEPS, [row[0] for row in rows]):
            steps[id][State(state)] = count
            ends[id] += [] if ended_at is None else [ended_at]
        return [
            Workflow(id, own_name, enqueued_at, seq, steps[id], max(ends[id], default=None))
            for id, own_name, enqueued_at, seq in rows
            if steps[id] and name in ("", own_name)
        ]
