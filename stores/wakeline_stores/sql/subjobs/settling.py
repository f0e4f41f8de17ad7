"""The pass that counts subjobs' ends, wakes their owners, and has subjobs follow theirs."""

from collections import Counter

from wakeline_broker.contract import Follower, Settled, Signalled
from wakeline_stores.sql import locks
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Database, Session, writes
from wakeline_stores.sql.journals import waking
from wakeline_stores.sql.subjobs import following

_ANY = """SELECT (SELECT id FROM wl.subjob_marks ORDER BY id LIMIT 1),
                 (SELECT id FROM wl.subjob_ends ORDER BY id LIMIT 1)"""
_COUNT = """
    UPDATE wl.entries SET subjobs_left = subjobs_left - $3,
        state = CASE WHEN subjobs_left = $3 THEN 'done' ELSE state END,
        ended_at = CASE WHEN subjobs_left = $3 THEN CAST($4 AS float8) END
    WHERE seq = $1 AND position = $2
"""


async def settle_subjobs(
    store: Database, follower: Follower, limit: int, now: float
) -> Settled | None:
    [(marked, ended)] = await store.read(lambda db: db.fetch(_ANY))
    if not (marked or ended):
        return None
    # Two commits, since each takes the locks of other queues.
    changes = await following.follow(store, follower, limit, now) if marked else []
    return Settled(changes, await _count(store, limit, now) if ended else [])


@writes
async def _count(db: Session, limit: int, now: float) -> list[Signalled]:
    """A suspension holds its queue's lock: it either sees the gather done, or is woken here."""
    sql = db.sql
    await db.lock_graph()
    oldest = sql.in_query("SELECT id FROM wl.subjob_ends ORDER BY id LIMIT $1")
    take = f"DELETE FROM wl.subjob_ends WHERE id {oldest} RETURNING owner, entry, jobs"
    ends: Counter[tuple[int, int]] = Counter()
    for owner, entry, jobs in await db.fetch(take, limit):
        ends[owner, entry] += jobs
    await db.execute_many(_COUNT, [(*gather, jobs, now) for gather, jobs in sorted(ends.items())])
    done = "e.seq = given.owner AND e.position = given.entry AND e.subjobs_left = 0"
    query = f"""SELECT DISTINCT j.seq, j.queue, j.name
                FROM {sql.tuples("$1", owner="bigint", entry="int")}
                {sql.join("wl.entries", "e", done)}
                {sql.join("wl.jobs", "j", "j.seq = e.seq")}"""
    owners = await db.fetch(query, pack(list(ends)))
    await db.lock(locks.queues(queue for _, queue, _ in owners))
    woken = {job.seq for job in await waking.wake(db, [seq for seq, _, _ in owners], now)}
    return [Signalled(seq, queue, name, seq in woken) for seq, queue, name in owners]
