"""The ids that a job keeps besides its own: those of its idempotency key under its other names.

Each is a placeholder row in `jobs`. A caller that knows nothing of the aliases then meets it in the
index on ids, as it would meet any duplicate, with no lock or lookup of its own. A placeholder's seq
is negative, so no walk over the jobs comes to it, and the seq says whose it is.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from wakeline_broker.contract import NewJob
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.dialect import Dialect
from wakeline_stores.sql.jobs import relays

_PLACES = 1024
"""The nth placeholder of a job has the seq -(seq * _PLACES + n)."""


class Raced(Exception):
    """Another commit took an id, or deleted a job, since it was looked up. Begin again."""


@reads
async def real_ids(db: Session, ids: Collection[str]) -> dict[str, str]:
    kept = await keepers(db, ids)
    followed = await relays.followed(db, [id for id in ids if id not in kept])
    return followed | {id: real for id, real in kept.items() if real != id}


async def keepers(db: Session, ids: Collection[str]) -> dict[str, str]:
    """For each of these ids that is taken, the own id of the job that keeps it."""
    keeper = f"j.seq = CASE WHEN kept.seq < 0 THEN -kept.seq / {_PLACES} ELSE kept.seq END"
    query = f"""SELECT CAST(kept.id AS text), CAST(j.id AS text) FROM {db.sql.each("$1", "uuid")}
                {db.sql.join("wl.jobs", "kept", "kept.id = value")}
                {db.sql.join("wl.jobs", "j", keeper)}"""
    return dict(await db.fetch(query, list(ids)))


async def sort_out(db: Session, jobs: Sequence[NewJob]) -> tuple[dict[str, str], dict[str, str]]:
    """Gives the job that each duplicate stands for, and the job that is to keep each free id."""
    if not any(job.alias_ids for job in jobs):
        return {}, {}
    taken = await keepers(db, {id for job in jobs for id in (job.id, *job.alias_ids)})
    duplicates, free = {}, {}
    for job in jobs:
        ids = (job.id, *job.alias_ids)
        keeper = next((taken[id] for id in ids if id in taken), job.id)
        if keeper != job.id:
            duplicates[job.id] = keeper
        for id in ids:
            if id not in taken:
                taken[id] = keeper
                if id != keeper:
                    free[id] = keeper
    return duplicates, free


async def keep(db: Session, free: Mapping[str, str]) -> None:
    """Have each id kept by its job. The job is locked, so that its deletion sees the new rows."""
    if not free:
        return
    sql, owners = db.sql, set(free.values())
    query = f"""SELECT CAST(id AS text), seq FROM wl.jobs WHERE id {sql.in_list("$1")}
                AND seq + 0 > 0 ORDER BY id {sql.for_update}"""
    seqs: dict[str, int] = dict(await db.fetch(query, list(owners)))
    if len(seqs) < len(owners):
        raise Raced
    used = Counter(-seq // _PLACES for (seq,) in await db.fetch(_kept(sql), list(seqs.values())))
    rows = []
    for id, owner in sorted(free.items()):
        seq = seqs[owner]
        if used[seq] < _PLACES:
            rows.append((-(seq * _PLACES + used[seq]), id))
            used[seq] += 1
    await db.execute_batch(
        f"""INSERT INTO wl.jobs (seq, id, enqueued_at, due_at, priority, parents, name, queue, key,
                                 content_type, encoding, payload) {sql.with_own_seq}
            SELECT new.seq, new.id, 0, 0, 0, 0, '', '', '', '', '', new.payload
            FROM {sql.batch(seq="bigint", id="uuid", payload="bytea")} WHERE true
            ON CONFLICT (id) DO NOTHING""",
        [(*row, b"") for row in rows],
    )
    count = f"SELECT count(*) FROM wl.jobs WHERE seq {sql.in_list('$1')}"
    if (await db.fetch(count, [seq for seq, _ in rows]))[0][0] < len(rows):
        raise Raced


async def forget(db: Session, seqs: list[int]) -> None:
    """Call this after the jobs' own rows are deleted."""
    if await db.fetch("SELECT seq FROM wl.jobs WHERE seq < 0 ORDER BY seq LIMIT 1"):
        await db.execute(f"DELETE FROM wl.jobs WHERE seq {db.sql.in_query(_kept(db.sql))}", seqs)


def _kept(sql: Dialect) -> str:
    """The seqs of the placeholders of the jobs $1."""
    its_own = f"kept.seq <= -value * {_PLACES} AND kept.seq > -(value + 1) * {_PLACES}"
    return f"SELECT kept.seq FROM {sql.each('$1', 'bigint')} {sql.join('wl.jobs', 'kept', its_own)}"
