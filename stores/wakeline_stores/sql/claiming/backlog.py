"""How long each queue's jobs have waited, from a bounded number of index probes."""

from wakeline_stores.sql.database import Database, Session, reads
from wakeline_stores.sql.jobs.tallies import SUMS

# Hops from the head of one key and priority to the next, in all names and queues abreast. Jobs
# without a key come first. If the hops run out, the jobs enqueued first are the likeliest missed.
_OLDEST = f"""
    WITH RECURSIVE
    kind AS (SELECT name, queue FROM ({SUMS}) AS sums WHERE state = 'scheduled' AND jobs > 0),
    head (seq) AS (
        SELECT (SELECT seq FROM wl.waiting WHERE NOT awaiting AND name = kind.name
                AND queue = kind.queue ORDER BY key, priority, due_at LIMIT 1)
        FROM kind
        UNION ALL
        SELECT (SELECT seq FROM wl.waiting WHERE NOT awaiting AND name = w.name AND queue = w.queue
                AND (key, priority) >= (w.key, w.priority + 1)
                ORDER BY key, priority, due_at LIMIT 1)
        FROM head
        JOIN wl.waiting w ON w.seq = head.seq
    )
    SELECT queue, min(due_at) FROM (
        SELECT queue, due_at
        FROM (SELECT seq FROM head LIMIT 2000 + 2 * (SELECT count(*) FROM kind)) AS heads
        JOIN wl.waiting w ON w.seq = heads.seq
        UNION ALL
        SELECT queue, due_at
        FROM (SELECT queue, due_at, awaiting FROM wl.waiting ORDER BY seq LIMIT 2000) AS earliest
        WHERE NOT awaiting
    ) AS seen
    WHERE due_at <= $1 GROUP BY queue
"""


class SqlBacklog(Database):
    @reads
    async def oldest_due(self, db: Session, now: float) -> dict[str, float]:
        return {row[0]: row[1] for row in await db.fetch(_OLDEST, now)}
