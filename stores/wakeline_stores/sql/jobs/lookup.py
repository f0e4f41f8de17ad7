"""Reading jobs by id."""

from collections.abc import Collection
from typing import Literal

from wakeline_broker.contract import Content, Job
from wakeline_stores.sql.database import Database, Session, reads
from wakeline_stores.sql.jobs.rows import BY_ID, BY_SEQ, select_jobs

_MANY = 200
_CONTENT = {
    "payload": "SELECT payload, content_type, encoding FROM wl.jobs WHERE id = $1",
    "output": """
        SELECT e.output, e.content_type, e.encoding FROM wl.jobs j
        JOIN wl.ended e ON e.seq = j.seq
        WHERE j.id = $1 AND e.state = 'succeeded'
    """,
}
_UNFINISHED = """
    SELECT (SELECT count(*) FROM wl.waiting WHERE seq = ANY($1))
         + (SELECT count(*) FROM wl.leases WHERE seq = ANY($1))
"""
_FINISHED = """
    SELECT value FROM unnest($1::bigint[]) AS value
    WHERE (SELECT true FROM wl.waiting WHERE seq = value) IS NULL
      AND (SELECT true FROM wl.leases WHERE seq = value) IS NULL
"""


class SqlJobs(Database):
    @reads
    async def load(
        self, db: Session, *, ids: Collection[str] = (), seqs: Collection[int] = ()
    ) -> list[Job]:
        jobs = await select_jobs(db, BY_ID, list(ids)) if ids else []
        jobs += await select_jobs(db, BY_SEQ, list(seqs)) if seqs else []
        return list({job.seq: job for job in jobs}.values())

    @reads
    async def finished(self, db: Session, seqs: Collection[int]) -> list[int]:
        """Among many there is usually none, and a count shows that at half the cost."""
        seqs = list(seqs)
        if len(seqs) > _MANY and (await db.fetch(_UNFINISHED, seqs))[0][0] == len(seqs):
            return []
        return [seq for (seq,) in await db.fetch(_FINISHED, seqs)]

    @reads
    async def content(
        self, db: Session, job_id: str, part: Literal["payload", "output"]
    ) -> Content | None:
        rows = await db.fetch(_CONTENT[part], job_id)
        return Content(*rows[0]) if rows else None
