"""What the store remembers for outboxes: the ids that follow a key's holder, and relays' holds.

A follower is no placeholder, as an alias id is, since one holder may have any number of them.
"""

from collections.abc import Collection, Mapping

from wakeline_stores.sql.database import Session, frees, writes


async def followed(db: Session, ids: Collection[str]) -> dict[str, str]:
    """For each of these ids that follows a job, that job's own."""
    query = f"""SELECT CAST(f.id AS text), CAST(j.id AS text) FROM {db.sql.each("$1", "uuid")}
                {db.sql.join("wl.followers", "f", "f.id = value")}
                {db.sql.join("wl.jobs", "j", "j.seq = f.seq")}"""
    return dict(await db.fetch(query, list(ids))) if ids else {}


async def follow(db: Session, seqs: Mapping[str, int], now: float) -> None:
    """If the holder is deleted meanwhile, the row leads nowhere until it is trimmed."""
    await db.execute_batch(
        f"""{db.sql.insert_batch("wl.followers", id="uuid", seq="bigint", time="float8")}
            ON CONFLICT (id) DO UPDATE SET seq = excluded.seq, time = excluded.time""",
        [(id, seq, now) for id, seq in sorted(seqs.items())],
    )


@writes
async def hold_jobs(
    db: Session,
    hold_id: str,
    since: float,
    until: float,
    *,
    afresh: bool,
    queues: Collection[str] | None = None,
) -> None:
    await db.execute_many(
        f"""INSERT INTO wl.relay_holds (id, queue, held_from, held_until) VALUES ($1, $2, $3, $4)
            ON CONFLICT (id, queue) DO UPDATE SET held_until = excluded.held_until
            {", held_from = excluded.held_from" if afresh else ""}""",
        [(hold_id, queue, since, until) for queue in ([""] if queues is None else sorted(queues))],
    )


@frees
async def release_jobs(db: Session, hold_id: str) -> None:
    await db.execute("DELETE FROM wl.relay_holds WHERE id = $1", hold_id)


@frees
async def trim_relays(db: Session, older_than: float, limit: int) -> int:
    await db.execute("DELETE FROM wl.relay_holds WHERE held_until < $1", older_than)
    old = f"SELECT id FROM wl.followers WHERE time < $1 ORDER BY time LIMIT $2 {db.sql.skip_locked}"
    delete = f"DELETE FROM wl.followers WHERE id {db.sql.in_query(old)} RETURNING 1"
    return len(await db.fetch(delete, older_than, limit))
