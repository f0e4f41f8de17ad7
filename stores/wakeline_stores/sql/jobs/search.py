"""Finding jobs.

A search walks the narrowest index that its filter allows, and checks the rest of the filter row by
row. It reads only so many rows in one call, so that no filter can make a call slow.
"""

from wakeline_broker.contract import FAILED, ErrorGroup, Found, JobFilter, Span, State
from wakeline_broker.contract.search import ID_LENGTH, NAMES_A_PARENT
from wakeline_stores.sql.database import Database, Session, reads
from wakeline_stores.sql.jobs.rows import STATE, STATE_JOINS, select_jobs

_BUDGET = 10_000

# Every statement takes the whole filter, which `f` names; $11 to $13 are the span and the limit.
_FILTER = """(
    SELECT $1::text AS queue, $2::text AS name, $3::text AS key, $4::text AS tag, $5::text AS error,
           $6::text AS error_group, $7::float8 AS since, $8::float8 AS until,
           $9::text AS workflow_id, $10::text AS states, $13::int AS most
) f"""
_STATES = {
    State.AWAITING_PARENT: "wl.waiting WHERE awaiting",
    State.SCHEDULED: "wl.waiting WHERE true",
    State.LEASED: "wl.leases WHERE true",
    State.SUCCEEDED: "wl.ended WHERE true",
    **{
        state: f"wl.ended WHERE state <> 'succeeded' AND state = '{state}'"
        for state in (State.DEAD_LETTERED, State.QUARANTINED, State.CANCELLED)
    },
}
_CHECKS = {
    "queue": "j.queue = f.queue",
    "name": "j.name = f.name",
    "key": "j.key = f.key",
    "since": "j.enqueued_at >= f.since",
    "until": "j.enqueued_at < f.until",
    "tag": "(SELECT true FROM wl.tags WHERE tag = f.tag AND seq = j.seq)",
    "error": "(SELECT strpos(error, f.error) > 0 FROM wl.details WHERE seq = j.seq)",
    "error_group": "(SELECT error_group FROM wl.ended WHERE seq = j.seq) = f.error_group",
    "states": f"strpos(f.states, {STATE}) > 0",
}
_PAST_THE_ID = len(NAMES_A_PARENT) + ID_LENGTH + 1
_ERROR_WITHOUT_PARENT = f"""(
    SELECT strpos(CASE WHEN strpos(error, '{NAMES_A_PARENT}') = 1
                       THEN '{NAMES_A_PARENT}' || substr(error, {_PAST_THE_ID})
                       ELSE error END, f.error) > 0
    FROM wl.details WHERE seq = j.seq)"""
_GROUPS = """
    SELECT g.name, g.error_group, g.jobs, j.id::text, e.ended_at
    FROM (SELECT error_group, name, count(*) AS jobs, max(seq) AS seq FROM wl.ended
          WHERE error_group IS NOT NULL AND $1 IN ('', queue)
          GROUP BY error_group, name ORDER BY 3 DESC, 4 DESC LIMIT $2) g
    JOIN wl.jobs j ON j.seq = g.seq
    JOIN wl.ended e ON e.seq = g.seq
"""


class SqlSearch(Database):
    @reads
    async def find(self, db: Session, filter: JobFilter, span: Span, limit: int) -> Found:
        sources, order = _sources(filter), "ASC" if span.oldest_first else "DESC"
        walk = "SELECT seq FROM {} AND seq BETWEEN $11 AND $12 ORDER BY seq " + order
        known = _CHECKS | {"error": _ERROR_WITHOUT_PARENT} if filter.hides_parents else _CHECKS
        checks = [check for field, check in known.items() if getattr(filter, field)]

        searched = span
        for source in sources if checks else ():
            edge = f"SELECT seq FROM {_FILTER}, ({walk.format(source)} LIMIT 1 OFFSET {_BUDGET}) s"
            for (seq,) in await db.fetch(edge, *_arguments(filter, searched, limit)):
                searched = searched.through(seq)

        pages = " UNION ".join(
            f"""SELECT seq FROM (
                    SELECT s.seq FROM ({walk.format(source)} LIMIT {_BUDGET + 1000}) s
                    JOIN wl.jobs j ON j.seq = s.seq
                    {STATE_JOINS if filter.states else ""}
                    CROSS JOIN {_FILTER}
                    WHERE {" AND ".join(checks) or "true"} ORDER BY s.seq {order} LIMIT $13
                ) page"""
            for source in sources
        )
        chosen = f"{pages} ORDER BY seq {order} LIMIT $13"
        jobs = await select_jobs(db, chosen, *_arguments(filter, searched, limit + 1))
        jobs.sort(key=lambda job: job.seq, reverse=not span.oldest_first)
        if len(jobs) > limit:
            return Found(jobs[:limit], span.beyond(jobs[limit - 1].seq))
        end = searched.high if span.oldest_first else searched.low
        return Found(jobs, None if searched == span else span.beyond(end))

    @reads
    async def error_groups(self, db: Session, queue: str, limit: int) -> list[ErrorGroup]:
        groups = [ErrorGroup(*row) for row in await db.fetch(_GROUPS, queue, limit)]
        return sorted(groups, key=lambda group: -group.jobs)


def _sources(filter: JobFilter) -> list[str]:
    """Tables, each with a condition that one of its indexes serves in seq order."""
    if filter.workflow_id:
        return ["wl.steps WHERE workflow_id = $9"]
    if filter.tag:
        return ["wl.tags WHERE tag = $4"]
    if filter.key:
        return ["wl.jobs WHERE key <> '' AND key = $3"]
    if filter.error and (not filter.states or State.SUCCEEDED in filter.states):
        return ["wl.details WHERE true"]
    states = filter.states or (FAILED if filter.error_group else ())
    return [source for state, source in _STATES.items() if state in states] or [
        "wl.jobs WHERE true"
    ]


def _arguments(filter: JobFilter, span: Span, limit: int) -> tuple[object, ...]:
    return (
        filter.queue,
        filter.name,
        filter.key,
        filter.tag,
        filter.error.casefold(),
        filter.error_group,
        filter.since,
        filter.until,
        filter.workflow_id,
        " ".join(filter.states),
        span.low,
        span.high,
        limit,
    )
