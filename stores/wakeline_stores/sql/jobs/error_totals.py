"""Counts of failed jobs by error, so that listing the groups reads none of their jobs."""

from collections import Counter
from collections.abc import Iterable

from wakeline_broker.contract import ErrorGroup, JobFilter, Span
from wakeline_stores.sql.database import Session, reads

Kind = tuple[str, str, str]
"""Error group, name and queue."""

# A range, not an equality, so that only the index on errors gives this order. Otherwise PostgreSQL
# may walk back through every ended job.
_END = """
    SELECT seq FROM wl.ended
    WHERE error_group = t.error_group AND name = t.name AND queue BETWEEN t.queue AND t.queue
    ORDER BY queue {0}, seq {0} LIMIT 1
"""
_OLDEST, _NEWEST = _END.format("ASC"), _END.format("DESC")
_DROP_ZERO = """
    DELETE FROM wl.error_totals WHERE error_group = $1 AND name = $2 AND queue = $3 AND jobs = 0
"""


async def kinds_of(db: Session, seqs: list[int]) -> list[Kind]:
    """Those under which these ended jobs are counted."""
    query = f"""SELECT e.error_group, e.name, e.queue FROM {db.sql.each("$1", "bigint")}
                {db.sql.join("wl.ended", "e", "e.seq = value")}"""
    rows = await db.fetch(query, seqs) if seqs else ()
    return [(group, name, queue) for group, name, queue in rows if group is not None]


async def count(db: Session, added: Iterable[Kind] = (), removed: Iterable[Kind] = ()) -> None:
    """Call this with the jobs' rows locked. It locks the totals in sorted order."""
    net = Counter(added)
    net.subtract(removed)
    if not net:
        return
    insert = db.sql.insert_batch(
        "wl.error_totals", error_group="text", name="text", queue="text", jobs="bigint"
    )
    await db.execute_batch(
        f"""{insert} ON CONFLICT (error_group, name, queue)
            DO UPDATE SET jobs = wl.error_totals.jobs + excluded.jobs""",
        [(*kind, jobs) for kind, jobs in sorted(net.items()) if jobs],
    )
    await db.execute_many(_DROP_ZERO, [kind for kind, jobs in net.items() if jobs < 0])


async def narrow(db: Session, filter: JobFilter, span: Span) -> Span:
    """The part of the span from the first job of the filter's error group to the last."""
    query = f"""SELECT min(({_OLDEST})), max(({_NEWEST})) FROM wl.error_totals t
                WHERE error_group = $1 AND $2 IN ('', name) AND $3 IN ('', queue)"""
    [(low, high)] = await db.fetch(query, filter.error_group, filter.name, filter.queue)
    return Span(max(span.low, low or 1), min(span.high, high or 0), span.oldest_first)


@reads
async def error_groups(db: Session, queue: str, limit: int) -> list[ErrorGroup]:
    query = f"""
        SELECT g.name, g.error_group, g.jobs, CAST(j.id AS text), e.ended_at
        FROM (SELECT error_group, name, CAST(sum(jobs) AS bigint) AS jobs,
                     max(({_NEWEST})) AS seq
              FROM wl.error_totals t WHERE $1 IN ('', queue)
              GROUP BY error_group, name ORDER BY 3 DESC, 4 DESC LIMIT $2) g
        {db.sql.join("wl.jobs", "j", "j.seq = g.seq")}
        {db.sql.join("wl.ended", "e", "e.seq = g.seq")}
    """
    groups = [ErrorGroup(*row) for row in await db.fetch(query, queue, limit)]
    return sorted(groups, key=lambda group: -group.jobs)
