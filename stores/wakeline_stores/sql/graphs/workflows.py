"""A workflow's steps, as they were enqueued."""

from collections import defaultdict
from collections.abc import Sequence

from wakeline_broker.contract import NewJob, Origin, Parent
from wakeline_stores.sql.columns import unpack, unpack_labels
from wakeline_stores.sql.database import Database, Session, reads

_STEPS = """
    SELECT j.seq, j.id::text, j.name, j.queue, j.due_at, j.payload, j.key, j.tags, j.origin
    FROM unnest($2::uuid[]) AS value
    JOIN wl.jobs j ON j.id = value
    JOIN wl.steps step ON step.workflow_id = $1 AND step.seq = j.seq
"""
_PARENTS = "SELECT child, parent_id::text, must_succeed FROM wl.edges WHERE child = ANY($1)"


class SqlSteps(Database):
    @reads
    async def steps(self, db: Session, workflow_id: str, ids: Sequence[str]) -> list[NewJob]:
        rows = await db.fetch(_STEPS, workflow_id, list(ids))
        parents: defaultdict[int, list[Parent]] = defaultdict(list)
        for child, parent_id, must_succeed in await db.fetch(_PARENTS, [row[0] for row in rows]):
            parents[child].append(Parent(parent_id, bool(must_succeed)))
        return [
            NewJob(
                id,
                name,
                queue,
                due_at,
                payload,
                key=key,
                tags=unpack_labels(tags),
                origin=unpack(origin, Origin),
                parents=tuple(parents[seq]),
            )
            for seq, id, name, queue, due_at, payload, key, tags, origin in rows
        ]
