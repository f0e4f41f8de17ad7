"""How many attempts ended, and how long they took, in buckets of time."""

from collections.abc import Collection, Mapping

from msgspec.structs import astuple

from wakeline_broker.contract import Activity, Bucket
from wakeline_stores.sql.database import Session, frees, reads, writes

_WRITER_SECONDS = 30 * 86400
_NUMBER = """
    INSERT INTO wl.trend_writers (writer, number, time) VALUES ($1, $2, $3)
    ON CONFLICT (writer) DO UPDATE SET number = excluded.number, time = excluded.time
    WHERE wl.trend_writers.number < excluded.number RETURNING 1
"""
# Those of a Bucket, and then those of an Activity.
_COLUMNS = {
    "step": "integer",
    "queue": "text",
    "name": "text",
    "start": "bigint",
    "succeeded": "bigint",
    "failed": "bigint",
    "waits": "bigint",
    "waited": "float8",
    "longest_wait": "float8",
    "runs": "bigint",
    "ran": "float8",
    "longest_run": "float8",
}


@writes
async def add_activity(
    db: Session, writer: str, number: int, activity: Mapping[Bucket, Activity], now: float
) -> None:
    if not await db.fetch(_NUMBER, writer, number, now):
        return
    sql = db.sql
    if number == 1:
        idle = f"SELECT writer FROM wl.trend_writers WHERE time < $1 {sql.skip_locked}"
        forget = f"DELETE FROM wl.trend_writers WHERE writer {sql.in_query(idle)}"
        await db.execute(forget, now - _WRITER_SECONDS)
    await db.execute_batch(
        f"""{sql.insert_batch("wl.trends", **_COLUMNS)}
            ON CONFLICT (step, queue, name, start) DO UPDATE SET
                succeeded = wl.trends.succeeded + excluded.succeeded,
                failed = wl.trends.failed + excluded.failed,
                waits = wl.trends.waits + excluded.waits,
                waited = wl.trends.waited + excluded.waited,
                longest_wait = {sql.greatest}(wl.trends.longest_wait, excluded.longest_wait),
                runs = wl.trends.runs + excluded.runs,
                ran = wl.trends.ran + excluded.ran,
                longest_run = {sql.greatest}(wl.trends.longest_run, excluded.longest_run)""",
        # Every broker locks the rows in the same order.
        [bucket + astuple(activity[bucket]) for bucket in sorted(activity)],
    )


@reads
async def activity(
    db: Session, step: int, queues: Collection[str], name: str, since: int
) -> dict[int, Activity]:
    wanted = "t.step = $2 AND t.queue = value AND t.name = $3 AND t.start >= $4"
    rows = await db.fetch(
        f"""SELECT start, CAST(sum(succeeded) AS bigint), CAST(sum(failed) AS bigint),
                   CAST(sum(waits) AS bigint), sum(waited), max(longest_wait),
                   CAST(sum(runs) AS bigint), sum(ran), max(longest_run)
            FROM {db.sql.each("$1", "text")} {db.sql.join("wl.trends", "t", wanted)}
            GROUP BY start""",
        list(queues),
        step,
        name,
        since,
    )
    return {start: Activity(*sums) for start, *sums in rows}


@frees
async def trim_activity(db: Session, step: int, older_than: float, limit: int) -> int:
    sql = db.sql
    old = f"""SELECT {sql.row_id} FROM wl.trends WHERE step = $1 AND start < $2
              ORDER BY start LIMIT $3 {sql.skip_locked}"""
    delete = f"DELETE FROM wl.trends WHERE {sql.row_id} {sql.in_query(old)} RETURNING 1"
    return len(await db.fetch(delete, step, int(older_than), limit))
