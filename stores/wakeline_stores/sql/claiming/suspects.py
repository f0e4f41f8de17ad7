"""Suspects: the jobs that are kept apart because their leases keep expiring.

In `waiting` and `lanes` a suspect stands under a name that no worker can declare. Ordinary claims
so pass over it at no cost, and a claim for that name obeys every limit and order as any other does.
"""

from collections.abc import Collection, Sequence

from msgspec.structs import astuple, replace

from wakeline_broker.contract import Change, Claim, Claimed, Job, LeaseStore, Suspects, WorkerLeases
from wakeline_stores.sql.claiming.unread import unread_name
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.jobs.rows import ALL_LEASES, unfinished
from wakeline_stores.sql.journals.names import journal_name

_MARK = "\x1f"  # Labels hold no control characters.

_SAVE = """
    INSERT INTO wl.suspects (seq, group_size, since, alone_for, strikes) VALUES ($1, $2, $3, $4, $5)
"""
SUCCEEDED = """
    SELECT seq FROM wl.suspects s
    WHERE (SELECT true FROM wl.jobs WHERE seq = s.seq) IS NULL
       OR (SELECT state FROM wl.ended WHERE seq = s.seq) = 'succeeded'
"""


@reads
async def suspects(db: Session, now: float) -> list[Suspects] | None:
    if not await db.fetch(f"SELECT 1 FROM wl.suspects s WHERE {unfinished('s.seq')} LIMIT 1"):
        return None
    query = f"""
        SELECT min(s.since), w.queue, w.name, s.group_size, max(q.paused_until) FROM wl.suspects s
        {db.sql.join("wl.waiting", "w", "w.seq = s.seq")}
        {db.sql.left_join("wl.queues", "q", "q.name = w.queue")}
        GROUP BY w.queue, w.name, s.group_size
    """
    return [
        Suspects(since, queue, name.partition(_MARK)[0], group)
        for since, queue, name, group, paused_until in await db.fetch(query)
        if (paused_until or 0) <= now
    ]


@reads
async def holdings(
    db: Session, worker_ids: Collection[str] | None = None
) -> dict[str, WorkerLeases]:
    query = f"""
        SELECT l.worker_id, count(*), min(l.started_at), count(s.seq), min(s.group_size),
               max(CASE WHEN s.group_size = 0 THEN l.started_at + s.alone_for ELSE 0 END)
        FROM (SELECT seq, worker_id, started_at FROM {ALL_LEASES}
              AND ($1 OR worker_id {db.sql.in_list("$2")})) l
        {db.sql.left_join("wl.suspects", "s", "s.seq = l.seq")}
        GROUP BY l.worker_id
    """
    rows = await db.fetch(query, worker_ids is None, list(worker_ids or ()))
    return {worker_id: WorkerLeases(*columns) for worker_id, *columns in rows}


async def claim_suspects(store: LeaseStore, claim: Claim, group: int, now: float) -> Claimed:
    marked = tuple(replace(each, name=_marked(each.name, group)) for each in claim.declarations)
    return await store.claim(replace(claim, declarations=marked), now)


def waiting_name(job: Job) -> str:
    name = journal_name(job.name) if job.has_journal else job.name
    if job.needs:
        return unread_name(name, job.needs)
    return _marked(name, job.suspicion.group) if job.suspicion else name


async def save(db: Session, changes: Sequence[Change]) -> None:
    if changed := [c.after for c in changes if c.after.suspicion != c.before.suspicion]:
        await forget(db, [job.seq for job in changed])
        await db.execute_many(
            _SAVE, [(job.seq, *astuple(job.suspicion)) for job in changed if job.suspicion]
        )


async def forget(db: Session, seqs: list[int]) -> None:
    await db.execute(f"DELETE FROM wl.suspects WHERE seq {db.sql.in_list('$1')}", seqs)


def _marked(name: str, group: int) -> str:
    return f"{name}{_MARK}{group}"
