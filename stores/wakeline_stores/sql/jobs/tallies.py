"""Counts of jobs that stay cheap at any size.

Each commit appends what it added and removed to `tallies`, so commits never wait for a shared
counter. A review folds those rows into `totals`. Until then they also tell the agenda which queues
have changed.

A claim or a success appends one row for many names, so that hundreds of names cost little more than
one. Its state is a move such as `scheduled>leased`, and its name is the names, joined by tabs, of
which `jobs` jobs each made that move. Such a row never adds to `scheduled`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from wakeline_broker.contract import Count, State
from wakeline_stores.sql.database import Database, Row, Session

Kind = tuple[str, str, State]
"""Queue, name and state."""

_PARTS = """(SELECT queue, name, state, jobs FROM wl.totals
             UNION ALL SELECT queue, name, state, jobs FROM wl.tallies) AS part"""
MAYBE_SCHEDULED = f"""
    SELECT name, queue FROM {_PARTS} WHERE state = 'scheduled' GROUP BY 1, 2 HAVING sum(jobs) > 0
"""
"""Each name and queue with a scheduled job, and those that had one since the last review."""


async def tally(db: Session, added: Iterable[Kind] = (), removed: Iterable[Kind] = ()) -> None:
    net = Counter(added)
    net.subtract(Counter(removed))
    await _append(db, [(*kind, jobs) for kind, jobs in net.items()])


async def tally_moves(
    db: Session, kinds: Iterable[tuple[str, str]], old: State, new: State
) -> None:
    """As `tally`, for jobs of these queues and names that all make the same move."""
    names: dict[tuple[str, int], list[str]] = defaultdict(list)
    for (queue, name), jobs in Counter(kinds).items():
        names[queue, jobs].append(name)
    move = f"{old.value}>{new.value}"
    await _append(
        db, [(queue, "\t".join(each), move, jobs) for (queue, jobs), each in names.items()]
    )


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
    net = _add_up(await db.fetch(take, limit))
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
    query = f"""SELECT sum(jobs) FROM {_PARTS}
                WHERE $1 IN ('', queue) AND $2 IN ('', name) AND state NOT LIKE '%>%'"""
    return bool((await db.fetch(query, queue, name))[0][0])


async def counts(store: Database) -> list[Count]:
    query = f"SELECT queue, name, state, CAST(sum(jobs) AS bigint) FROM {_PARTS} GROUP BY 1, 2, 3"
    net = _add_up(await store.read(lambda db: db.fetch(query)))
    return [
        Count(queue, name, State(state), jobs) for (queue, name, state), jobs in net.items() if jobs
    ]


def _add_up(rows: Iterable[Row]) -> Counter[tuple[str, str, str]]:
    net: Counter[tuple[str, str, str]] = Counter()
    moved: dict[tuple[str, str, int], Counter[str]] = defaultdict(Counter)
    for queue, name, state, jobs in rows:
        if ">" in state:
            moved[queue, state, jobs].update(name.split("\t"))
        else:
            net[queue, name, state] += jobs
    for (queue, move, jobs), names in moved.items():
        old, new = move.split(">")
        for name, times in names.items():
            net[queue, name, old] -= jobs * times
            net[queue, name, new] += jobs * times
    return net
