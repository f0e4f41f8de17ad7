"""Counts of jobs that stay cheap at any size.

Each commit appends what it added and removed to `tallies`, so commits never wait for a shared
counter. A review folds those rows into `totals`. Until then they also tell the agenda which queues
have changed.
"""

from collections import Counter
from collections.abc import Iterable

from wakeline_broker.contract import Count, State
from wakeline_stores.sql.database import Database, Session

Kind = tuple[str, str, State]
"""Queue, name and state."""

SUMS = """
    SELECT queue, name, state, CAST(sum(jobs) AS bigint) AS jobs
    FROM (SELECT queue, name, state, jobs FROM wl.totals
          UNION ALL SELECT queue, name, state, jobs FROM wl.tallies) AS part
    GROUP BY 1, 2, 3
"""


async def tally(db: Session, added: Iterable[Kind] = (), removed: Iterable[Kind] = ()) -> None:
    net = Counter(added)
    net.subtract(Counter(removed))
    await _append(db, [(*kind, jobs) for kind, jobs in net.items()])


async def tally_moves(
    db: Session, kinds: Iterable[tuple[str, str]], old: State, new: State
) -> None:
    """As `tally`, for jobs of these queues and names that all make the same move."""
    moved, signs = Counter(kinds).items(), ((new, 1), (old, -1))
    rows = [(*kind, state, sign * jobs) for state, sign in signs for kind, jobs in moved]
    await _append(db, rows)


async def stir(db: Session, queues: Iterable[str]) -> None:
    """Say that these queues' jobs may start at other times, though no job moved."""
    await _append(db, [(queue, "", State.SCHEDULED, 0) for queue in sorted(queues)])


async def _append(db: Session, rows: Iterable[tuple[object, ...]]) -> None:
    insert = db.sql.insert_batch(
        "wl.tallies", queue="text", name="text", state="text", jobs="bigint"
    )
    await db.execute_batch(insert, rows)


async def fold(db: Session, limit: int) -> list[str]:
    """Fold up to `limit` rows, and give their queues. The caller holds the agenda's lock."""
    sql = db.sql
    some = sql.in_query(f"SELECT {sql.row_id} FROM wl.tallies LIMIT $1")
    take = f"DELETE FROM wl.tallies WHERE {sql.row_id} {some} RETURNING queue, name, state, jobs"
    net: Counter[Kind] = Counter()
    for queue, name, state, jobs in await db.fetch(take, limit):
        net[queue, name, state] += jobs
    await db.execute_batch(
        f"""{sql.insert_batch("wl.totals", queue="text", name="text", state="text", jobs="bigint")}
            ON CONFLICT (queue, name, state) DO UPDATE SET jobs = wl.totals.jobs + excluded.jobs""",
        [(*kind, jobs) for kind, jobs in net.items() if jobs],
    )
    queues = sorted({queue for queue, _, _ in net})
    zeros = f"""SELECT t.{sql.row_id} FROM {sql.each("$1", "text")}
                {sql.join("wl.totals", "t", "t.queue = value AND t.jobs = 0")}"""
    await db.execute(f"DELETE FROM wl.totals WHERE {sql.row_id} {sql.in_query(zeros)}", queues)
    return queues


async def has_any(db: Session, queue: str, name: str) -> bool:
    """Whether any job has this queue and this name. An empty one stands for all."""
    query = f"""SELECT 1 FROM ({SUMS}) AS sums
                WHERE $1 IN ('', queue) AND $2 IN ('', name) AND jobs <> 0 LIMIT 1"""
    return bool(await db.fetch(query, queue, name))


async def counts(store: Database) -> list[Count]:
    sums = await store.read(lambda db: db.fetch(SUMS))
    return [Count(queue, name, State(state), jobs) for queue, name, state, jobs in sums if jobs]
