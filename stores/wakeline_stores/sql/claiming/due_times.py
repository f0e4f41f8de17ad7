"""When waiting jobs are due, from a bounded number of index probes however many wait."""

from collections.abc import Collection

from wakeline_stores.sql.claiming import unread
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.jobs.tallies import MAYBE_SCHEDULED
from wakeline_stores.sql.journals.names import with_journal_names


@reads
async def due(db: Session, names: Collection[str]) -> dict[str, float]:
    """Hops from one name, queue and priority in the index to the next, and reads one job of each.

    When jobs with keys are due is for a claim to find out.
    """
    waiting, here = "wl.waiting WHERE NOT awaiting", "name = level.name AND queue = level.queue"
    query = f"""
        WITH RECURSIVE
        place (name, queue) AS (
            SELECT value, (SELECT queue FROM {waiting} AND name = value ORDER BY queue LIMIT 1)
            FROM {db.sql.each("$1", "text")}
            UNION ALL
            SELECT name, (SELECT queue FROM {waiting} AND name = place.name AND queue > place.queue
                          ORDER BY queue LIMIT 1)
            FROM place WHERE queue IS NOT NULL
        ),
        level (name, queue, priority) AS (
            SELECT name, queue, 32767 FROM place WHERE queue IS NOT NULL
            UNION ALL
            SELECT name, queue, (SELECT priority FROM {waiting} AND {here} AND key = ''
                                 AND priority < level.priority ORDER BY priority DESC LIMIT 1)
            FROM level WHERE priority IS NOT NULL
        )
        SELECT queue, min(CASE WHEN priority = 32767
            THEN (SELECT 0 FROM {waiting} AND {here} AND key > '' LIMIT 1)
            ELSE (SELECT due_at FROM {waiting} AND {here} AND key = '' AND priority = level.priority
                  ORDER BY due_at LIMIT 1) END)
        FROM level WHERE priority IS NOT NULL GROUP BY queue
    """
    return dict(await db.fetch(query, list(names)))


@reads
async def oldest_due(db: Session, now: float) -> dict[str, float]:
    """Hops from the first job of one key and priority to the next, in all names and queues abreast.

    Jobs without a key come first. If the hops run out, the jobs enqueued first are the likeliest
    missed, so those are read too.
    """
    query = f"""
        WITH RECURSIVE
        named AS ({MAYBE_SCHEDULED}),
        kind AS ({with_journal_names("named")}
                 UNION ALL SELECT queue, name FROM ({unread.KINDS}) AS unread),
        hop (seq) AS (
            SELECT (SELECT seq FROM wl.waiting WHERE NOT awaiting AND name = kind.name
                    AND queue = kind.queue ORDER BY key, priority, due_at LIMIT 1)
            FROM kind
            UNION ALL
            SELECT (SELECT seq FROM wl.waiting WHERE NOT awaiting AND name = w.name
                    AND queue = w.queue AND (key, priority) >= (w.key, w.priority + 1)
                    ORDER BY key, priority, due_at LIMIT 1)
            FROM hop {db.sql.join("wl.waiting", "w", "w.seq = hop.seq")}
        )
        SELECT queue, min(due_at) FROM (
            SELECT queue, due_at
            FROM (SELECT seq FROM hop LIMIT 2000 + 2 * (SELECT count(*) FROM kind)) AS hops
            {db.sql.join("wl.waiting", "w", "w.seq = hops.seq")}
            UNION ALL
            SELECT queue, due_at
            FROM (SELECT queue, due_at, awaiting FROM wl.waiting ORDER BY seq LIMIT 2000) AS oldest
            WHERE NOT awaiting
        ) AS seen
        WHERE due_at <= $1 GROUP BY queue
    """
    return dict(await db.fetch(query, now))
