"""What the brokers remember of their time."""

from wakeline_broker.contract import ClockMark
from wakeline_stores.sql.database import Session, reads, writes
from wakeline_stores.sql.jobs.rows import ALL_LEASES


@reads
async def clock_mark(db: Session) -> ClockMark:
    [row] = await db.fetch("SELECT reached, level_at FROM wl.clock WHERE id = 1")
    return ClockMark(**row)


@writes
async def save_clock_mark(db: Session, mark: ClockMark, level_at: float) -> bool:
    update = f"""UPDATE wl.clock SET reached = {db.sql.greatest}(reached, $1), level_at = $2
                 WHERE id = 1 AND level_at = $3 RETURNING 1"""
    return bool(await db.fetch(update, mark.reached, mark.level_at, level_at))


@writes
async def extend_timeouts(db: Session, since: float, until: float) -> None:
    owed = f"timeout_at IS NOT NULL AND {db.sql.greatest}(started_at, extended_to) < $1"
    seqs = [seq for (seq,) in await db.fetch(f"SELECT seq FROM {ALL_LEASES} AND {owed}", until)]
    await db.lock_rows("leases", seqs)
    await db.execute(
        f"""UPDATE wl.leases SET extended_to = $1,
                timeout_at = timeout_at + ($1 - {db.sql.greatest}($2, started_at, extended_to))
            WHERE seq {db.sql.in_list("$3")} AND {owed}""",
        until,
        since,
        seqs,
    )
