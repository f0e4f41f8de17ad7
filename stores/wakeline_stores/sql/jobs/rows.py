"""Reads whole jobs out of the tables that hold their parts."""

from wakeline_broker.contract import Failure, Job, Origin, Progress, Retry, State, Suspicion
from wakeline_stores.sql.columns import unpack, unpack_labels
from wakeline_stores.sql.database import Row, Session

STATE_JOINS = """
    LEFT JOIN wl.waiting w ON w.seq = j.seq
    LEFT JOIN wl.leases l ON l.seq = j.seq
    LEFT JOIN wl.ended e ON e.seq = j.seq
"""
STATE = """CASE WHEN w.awaiting THEN 'awaiting_parent' WHEN w.seq IS NOT NULL THEN 'scheduled'
                WHEN l.seq IS NOT NULL THEN 'leased' ELSE e.state END"""

_JOBS = f"""
    SELECT j.seq, j.id::text, j.name, j.queue, j.key, j.priority, j.tags, j.enqueued_at, {STATE},
           coalesce(w.attempt, l.attempt, e.attempt),
           coalesce(d.revision, 0), coalesce(d.failures, 0), coalesce(d.expiries, 0),
           coalesce(d.receipt, ''), d.failure, d.progress,
           coalesce(w.due_at, l.due_at), e.ended_at,
           coalesce(l.worker_id, e.worker_id, ''), coalesce(l.started_at, e.started_at),
           l.expires_at, l.timeout_at, l.retry, l.cancel_requested,
           j.origin, coalesce(d.parents_left, j.parents), coalesce(l.stamp, 0),
           s.group_size, s.since, s.alone_for, s.strikes
    FROM ({{chosen}}) chosen
    JOIN wl.jobs j ON j.seq = chosen.seq
    {STATE_JOINS}
    LEFT JOIN wl.details d ON d.seq = j.seq
    LEFT JOIN wl.suspects s ON s.seq = j.seq AND e.seq IS NULL
"""

# Through the index: after a long drain, the table itself can be mostly empty pages.
ALL_LEASES = "wl.leases WHERE seq > 0"
BY_SEQ = "SELECT seq FROM wl.jobs WHERE seq = ANY($1)"
BY_ID = "SELECT seq FROM wl.jobs WHERE id = ANY($1)"


async def select_jobs(db: Session, chosen: str, *args: object) -> list[Job]:
    """The jobs whose seqs the query `chosen` gives, as of one moment, in any order."""
    return [_job(row) for row in await db.fetch(_JOBS.format(chosen=chosen), *args)]


def _job(row: Row) -> Job:
    return Job(
        seq=row[0],
        id=row[1],
        name=row[2],
        queue=row[3],
        key=row[4],
        priority=row[5],
        tags=unpack_labels(row[6]),
        enqueued_at=row[7],
        state=State(row[8]),
        attempt=row[9],
        revision=row[10],
        failures=row[11],
        expiries=row[12],
        receipt=row[13],
        failure=unpack(row[14], Failure),
        progress=unpack(row[15], Progress),
        due_at=row[16],
        ended_at=row[17],
        worker_id=row[18],
        started_at=row[19],
        expires_at=row[20],
        timeout_at=row[21],
        retry=unpack(row[22], Retry),
        cancel_requested=bool(row[23]),
        origin=unpack(row[24], Origin),
        parents_left=row[25],
        stamp=row[26],
        suspicion=None if row[27] is None else Suspicion(*row[27:31]),
    )
