"""Finding due work, and renewing and ending leases."""

from collections.abc import Collection, Sequence

from wakeline_broker.contract import Beat, Job, LeaseStatus, Succeeded, Success
from wakeline_stores.sql.database import Database, Session, reads
from wakeline_stores.sql.jobs.rows import ALL_LEASES, select_jobs

# Hops from one name, queue and priority in the index to the next, and reads only the head of each.
# When jobs with keys are due is for a claim to find out.
_DUE = """
    WITH RECURSIVE
    place (name, queue) AS (
        SELECT value, (SELECT queue FROM {waiting} AND name = value ORDER BY queue LIMIT 1)
        FROM unnest($1::text[]) AS value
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
""".format(
    waiting="wl.waiting WHERE NOT awaiting", here="name = level.name AND queue = level.queue"
)


class SqlLeases(Database):
    @reads
    async def due(self, db: Session, names: Collection[str]) -> dict[str, float]:
        return {row[0]: row[1] for row in await db.fetch(_DUE, list(names))}

    async def renew(
        self, beats: Sequence[Beat], lease_seconds: float, now: float
    ) -> list[LeaseStatus]:
        return await self._write_hot(lambda db: self._hot.renew(db, beats, lease_seconds, now))

    async def succeed(self, success: Success, now: float) -> bool:
        return (await self.succeed_many([success], now)).recorded[0]

    async def succeed_many(self, successes: Sequence[Success], now: float) -> Succeeded:
        return await self._write_hot(
            lambda db: self._hot.succeed(db, successes, now, self._history)
        )

    @reads
    async def expired(self, db: Session, now: float, limit: int) -> list[Job]:
        chosen = f"SELECT seq FROM {ALL_LEASES} AND expires_at <= $1 LIMIT $2"
        return await select_jobs(db, chosen, now, limit)
