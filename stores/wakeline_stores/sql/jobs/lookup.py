"""Reading jobs by id."""

from collections.abc import Collection
from typing import Literal

from wakeline_broker.contract import Content, Job
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.jobs.rows import by_id, by_seq, unfinished

_MANY = 200


@reads
async def load(db: Session, *, ids: Collection[str] = (), seqs: Collection[int] = ()) -> list[Job]:
    jobs = await by_id(db, list(ids)) if ids else []
    jobs += await by_seq(db, list(seqs)) if seqs else []
    return list({job.seq: job for job in jobs}.values())


@reads
async def finished(db: Session, seqs: Collection[int]) -> list[int]:
    """Among many there is usually none, and a count shows that at half the cost."""
    sql, seqs = db.sql, list(seqs)
    count = f"""SELECT (SELECT count(*) FROM wl.waiting WHERE seq {sql.in_list("$1")})
                     + (SELECT count(*) FROM wl.leases WHERE seq {sql.in_list("$1")})"""
    if len(seqs) > _MANY and (await db.fetch(count, seqs))[0][0] == len(seqs):
        return []
    query = f"SELECT value FROM {sql.each('$1', 'bigint')} WHERE NOT {unfinished('value')}"
    return [seq for (seq,) in await db.fetch(query, seqs)]


@reads
async def content(db: Session, job_id: str, part: Literal["payload", "output"]) -> Content | None:
    if part == "payload":
        query = "SELECT payload, content_type, encoding FROM wl.jobs WHERE id = $1 AND seq + 0 > 0"
    else:
        query = f"""SELECT e.output, e.content_type, e.encoding FROM wl.jobs j
                    {db.sql.join("wl.ended", "e", "e.seq = j.seq")}
                    WHERE j.id = $1 AND e.state = 'succeeded'"""
    rows = await db.fetch(query, job_id)
    return Content(*rows[0]) if rows else None
