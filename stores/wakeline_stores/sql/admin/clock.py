"""What the brokers remember of their time."""

from wakeline_broker.contract import ClockMark
from wakeline_stores.sql import locks
from wakeline_stores.sql.database import Database, Session, reads, writes
from wakeline_stores.sql.jobs.rows import ALL_LEASES


class SqlClock(Database):
    @reads
    async def clock_mark(self, db: Session) -> ClockMark:
        [row] = await db.fetch("SELECT reached, level_at FROM wl.clock WHERE id = 1")
        return ClockMark(*row)

    @writes
    async def save_clock_mark(self, db: Session, mark: ClockMark, level_at: float) -> bool:
        update = """UPDATE wl.clock SET reached = greatest(reached, $1), level_at = $2
                    WHERE id = 1 AND level_at = $3 RETURNING 1"""
        return bool(await db.fetch(update, mark.reached, mark.level_at, level_at))

    @writes
    async def extend_timeouts(self, db: Session, since: float, until: float) -> None:
        owed = "timeout_at IS NOT NULL AND greatest(started_at, extended_to) < $1"
        seqs = [seq for (seq,) in await db.fetch(f"SELECT seq FROM {ALL_LEASES} AND {owed}", until)]
        await locks.rows(db, "leases", seqs)
        await db.execute(
            f"""UPDATE wl.leases SET extended_to = $1,
                    timeout_at = timeout_at + ($1 - greatest($2, started_at, extended_to))
                WHERE seq = ANY($3) AND {owed}""",
            until,
            since,
            seqs,
        )
