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
    SELECT queue, name, state, sum(jobs)::bigint AS jobs
    FROM (SELECT queue, name, state, jobs FROM wl.totals
          UNION ALL SELECT queue, name, state, jobs FROM wl.tallies) AS part
    GROUP BY 1, 2, 3
"""
_APPEND = "INSERT INTO wl.tallies (queue, name, state, jobs) VALUES ($1, $2, $3, $4)"
_TAKE = """
    DELETE FROM wl.tallies WHERE ctid = ANY(ARRAY(SELECT ctid FROM wl.tallies LIMIT $1))
    RETURNING queue, name, state, jobs
"""
_ADD = """
    INSERT INTO wl.totals AS total (queue, name, state, jobs)
    SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[])
             AS new (queue, name, state, jobs)
    WHERE true ON CONFLICT (queue, name, state) DO UPDATE SET jobs = total.jobs + excluded.jobs
"""
_DROP_ZEROS = """
    DELETE FROM wl.totals WHERE ctid = ANY(ARRAY(
        SELECT t.ctid FROM unnest($1::text[]) AS value
        JOIN wl.totals t ON t.queue = value AND t.jobs = 0
    ))
"""


async def tally(db: Session, added: Iterable[Kind] = (), removed: Iterable[Kind] = ()) -> None:
    net = Counter(added)
    net.subtract(Counter(removed))
    await db.execute_many(_APPEND, [(*kind, jobs) for kind, jobs in net.items()])


async def stir(db: Session, queues: Iterable[str]) -> None:
    """Say that these queues' jobs may start at other times, though no job moved."""
    await db.execute_many(_APPEND, [(queue, "", State.SCHEDULED, 0) for queue in sorted(queues)])


async def fold(db: Session, limit: int) -> list[str]:
    """Fold up to `limit` rows, and give their queues. The caller holds the agenda's lock."""
    net: Counter[Kind] = Counter()
    for queue, name, state, jobs in await db.fetch(_TAKE, limit):
        net[queue, name, state] += jobs
    queues = sorted({queue for queue, _, _ in net})
    await db.execute_many(_ADD, [(*kind, jobs) for kind, jobs in net.items() if jobs])
    await db.execute(_DROP_ZEROS, queues)
    return queues


class SqlTallies(Database):
    async def counts(self) -> list[Count]:
        sums = await self._read(lambda db: db.fetch(SUMS))
        return [Count(queue, name, State(state), jobs) for queue, name, state, jobs in sums if jobs]
