"""Finding jobs.

A search walks the narrowest index that its filter allows, and checks the rest of the filter row by
row. It reads only so many rows in one call, so that no filter can make a call slow.
"""

from wakeline_broker.contract import FAILED, TERMINAL, ErrorGroup, Found, JobFilter, Span, State
from wakeline_broker.contract.search import ID_LENGTH, NAMES_A_PARENT
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.dialect import Dialect
from wakeline_stores.sql.jobs.rows import STATE, select_jobs, state_joins

_BUDGET = 10_000

# Every statement takes the whole filter, which `f` names; $11 to $13 are the span and the limit.
_FILTER = """(
    SELECT CAST($1 AS text) AS queue, CAST($2 AS text) AS name, CAST($3 AS text) AS key,
           CAST($4 AS text) AS tag, CAST($5 AS text) AS error, CAST($6 AS text) AS error_group,
           CAST($7 AS float8) AS since, CAST($8 AS float8) AS until,
           CAST($9 AS text) AS workflow_id, CAST($10 AS text) AS states, CAST($13 AS int) AS most
) f"""
_STATES = {
    State.AWAITING_PARENT: "wl.waiting WHERE awaiting",
    State.SCHEDULED: "wl.waiting WHERE true",
    State.LEASED: "wl.leases WHERE true",
    State.SUCCEEDED: "wl.ended WHERE true",
    **{
        state: f"wl.ended WHERE state <> 'succeeded' AND state = '{state}'"
        for state in sorted(TERMINAL - {State.SUCCEEDED})
    },
}
_PAST_THE_ID = len(NAMES_A_PARENT) + ID_LENGTH + 1


@reads
async def find(db: Session, filter: JobFilter, span: Span, limit: int) -> Found:
    sources, order = _sources(filter), "ASC" if span.oldest_first else "DESC"
    walk = "SELECT seq FROM {} AND seq BETWEEN $11 AND $12 ORDER BY seq " + order
    checks = _checks(db.sql, filter)

    searched = span
    for source in sources if checks else ():
        edge = f"SELECT seq FROM {_FILTER}, ({walk.format(source)} LIMIT 1 OFFSET {_BUDGET}) s"
        for (seq,) in await db.fetch(edge, *_arguments(filter, searched, limit)):
            searched = searched.through(seq)

    pages = " UNION ".join(
        f"""SELECT seq FROM (
                SELECT s.seq FROM ({walk.format(source)} LIMIT {_BUDGET + 1000}) s
                {db.sql.join("wl.jobs", "j", "j.seq = s.seq")}
                {state_joins(db.sql) if filter.states else ""}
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
async def error_groups(db: Session, queue: str, limit: int) -> list[ErrorGroup]:
    query = f"""
        SELECT g.name, g.error_group, g.jobs, CAST(j.id AS text), e.ended_at
        FROM (SELECT error_group, name, count(*) AS jobs, max(seq) AS seq FROM wl.ended
              WHERE error_group IS NOT NULL AND $1 IN ('', queue)
              GROUP BY error_group, name ORDER BY 3 DESC, 4 DESC LIMIT $2) g
        {db.sql.join("wl.jobs", "j", "j.seq = g.seq")}
        {db.sql.join("wl.ended", "e", "e.seq = g.seq")}
    """
    groups = [ErrorGroup(*row) for row in await db.fetch(query, queue, limit)]
    return sorted(groups, key=lambda group: -group.jobs)


def _checks(sql: Dialect, filter: JobFilter) -> list[str]:
    """A condition on the job `j` for each field that the filter sets."""
    strpos, error = sql.strpos, "error"
    if filter.hides_parents:
        error = f"""CASE WHEN {strpos}(error, '{NAMES_A_PARENT}') = 1
                    THEN '{NAMES_A_PARENT}' || substr(error, {_PAST_THE_ID}) ELSE error END"""
    checks = {
        "queue": "j.queue = f.queue",
        "name": "j.name = f.name",
        "key": "j.key = f.key",
        "since": "j.enqueued_at >= f.since",
        "until": "j.enqueued_at < f.until",
        "tag": "(SELECT true FROM wl.tags WHERE tag = f.tag AND seq = j.seq)",
        "error": f"(SELECT {strpos}({error}, f.error) > 0 FROM wl.details WHERE seq = j.seq)",
        "error_group": "(SELECT error_group FROM wl.ended WHERE seq = j.seq) = f.error_group",
        "states": f"{strpos}(f.states, {STATE}) > 0",
    }
    return [check for field, check in checks.items() if getattr(filter, field)]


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
