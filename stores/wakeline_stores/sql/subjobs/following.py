"""Has marked subjobs follow their owner's cancel or requeue, a batch at a time.

A mark says only where to look, and the decision comes from how things stand by then. The change
to a subjob marks its own subjobs in turn.
"""

from collections.abc import Mapping, Sequence
from itertools import compress

from wakeline_broker.contract import Change, Follower, Job, Reason, State
from wakeline_stores.sql import locks
from wakeline_stores.sql.database import Session, writes
from wakeline_stores.sql.jobs import tallies
from wakeline_stores.sql.jobs.changes import apply_in
from wakeline_stores.sql.jobs.rows import by_seq
from wakeline_stores.sql.subjobs import ends, places
from wakeline_stores.sql.subjobs.owners import is_cancelled


@writes
async def follow(db: Session, follower: Follower, limit: int, now: float) -> list[Change]:
    await db.lock_graph()  # So no owner is requeued meanwhile.
    listed = db.sql.in_list("$1")
    oldest = db.sql.in_query("SELECT id FROM wl.subjob_marks ORDER BY id LIMIT $1")
    marks = await db.fetch(f"DELETE FROM wl.subjob_marks WHERE id {oldest} RETURNING seq", limit)
    seqs = sorted({seq for (seq,) in marks})
    jobs = await _lock(db, seqs)
    links = await db.fetch(f"SELECT seq, owner, state FROM wl.subjobs WHERE seq {listed}", seqs)
    owners = {job.seq: job for job in await by_seq(db, [link["owner"] for link in links])}
    owner_of = {link["seq"]: owners.get(link["owner"]) for link in links}
    copied = {link["seq"] for link in links if link["state"]}
    jobs = [job for job in jobs if job.seq not in copied]

    decided = [change for job in jobs if (change := follower(job, owner_of.get(job.seq), now))]
    # A bulk cancel may have reached a subjob first.
    stoppable = [link["seq"] for link in links if link["state"] in (None, State.CANCELLED)]
    swept = {seq for seq in stoppable if (owner := owner_of[seq]) and is_cancelled(owner)}
    ended = {job.seq: job for job in jobs if job.ended_at is not None}
    if settled := swept | ended.keys():
        await db.execute(
            f"""UPDATE wl.subjobs SET comes_back = false, swept = (seq {db.sql.in_list("$2")})
                WHERE seq {listed}""",
            sorted(settled),
            sorted(swept),
        )
    changes = list(compress(decided, await apply_in(db, decided, now))) if decided else []

    requeued = {change.after.seq for change in changes if change.reason is Reason.REQUEUED}
    staying = {seq: job for seq, job in ended.items() if seq not in requeued}
    await ends.copy(db, list(staying.values()))
    await ends.give_up(db, sorted(owner_of.keys() - copied - {job.seq for job in jobs}))
    await _keep_ahead(
        db, [job for job in jobs if job.seq not in staying and job.seq not in swept], owner_of
    )
    return changes


async def _lock(db: Session, seqs: list[int]) -> list[Job]:
    """The jobs, oldest first. None of them can move or be deleted until the commit."""
    query = f"SELECT DISTINCT queue, key <> '' FROM wl.jobs WHERE seq {db.sql.in_list('$1')}"
    queues = await db.fetch(query, seqs)
    await db.lock(
        locks.queues(queue for queue, _ in queues)
        | locks.orders(queue for queue, keyed in queues if keyed)
    )
    for table in ("leases", "ended"):
        await db.lock_rows(table, seqs)
    return sorted(await by_seq(db, seqs), key=lambda job: job.seq)


async def _keep_ahead(db: Session, jobs: Sequence[Job], owner_of: Mapping[int, Job | None]) -> None:
    """A requeue sends a job to the end of its key, which is behind its owner."""
    keyed = [(job, owner) for job in jobs if job.key and (owner := owner_of.get(job.seq))]
    above = await places.keys_above(db, {owner.seq for _, owner in keyed})
    owners_in_key = {job.seq: above[owner.seq][job.queue, job.key] for job, owner in keyed}
    await places.put_ahead(db, owners_in_key)
    if moved := {(job.queue, job.key) for job, _ in keyed if owners_in_key[job.seq]}:
        await db.execute_many("INSERT INTO wl.wakeups (queue, key) VALUES ($1, $2)", sorted(moved))
        await tallies.stir(db, {queue for queue, _ in moved})
