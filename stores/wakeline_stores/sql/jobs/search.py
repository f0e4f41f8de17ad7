"""Finding jobs.

A search walks the narrowest index that its filter allows, and checks the rest of the filter row by
row. It reads only so many rows in one call, so that no filter can make a call slow. It reads more
if the table that it walks has every column that the filter needs, since it then looks in no other.
"""

from typing import NamedTuple

from wakeline_broker.contract import FAILED, TERMINAL, Found, JobFilter, Span, State
from wakeline_broker.contract.search import ID_LENGTH, NAMES_A_PARENT
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.dialect import Dialect
from wakeline_stores.sql.jobs import error_totals, tallies
from wakeline_stores.sql.jobs.rows import STATE, select_jobs, state_joins

_BUDGET = 10_000
_BUDGET_IN_ONE_TABLE = 50_000

# Every statement takes the whole filter, which `f` names; $17 to $19 are the span and the limit.
_FILTER = """(
    SELECT CAST($1 AS text) AS queue, CAST($2 AS text) AS name, CAST($3 AS text) AS key,
           CAST($4 AS text) AS tag, CAST($5 AS text) AS error, CAST($6 AS text) AS error_group,
           CAST($7 AS float8) AS since, CAST($8 AS float8) AS until,
           CAST($9 AS text) AS workflow_id, CAST($10 AS text) AS states,
           CAST($11 AS text) AS worker_id, CAST($12 AS text) AS schedule_id,
           CAST($13 AS float8) AS min_duration, CAST($14 AS float8) AS max_duration,
           CAST($15 AS text) AS id_suffix, CAST($16 AS float8) AS now, CAST($19 AS int) AS most
) f"""
_PAST_THE_ID = len(NAMES_A_PARENT) + ID_LENGTH + 1
_OF_AN_ATTEMPT = ("worker_id", "min_duration", "max_duration")

# The conditions that a table can check on its own row, `j`. `|| ''` keeps off its other indexes.
_IN_BOTH = {"queue": "j.queue = f.queue", "name": "j.name = f.name"}
_IN_JOBS = _IN_BOTH | {
    "key": "j.key || '' = f.key",
    "since": "j.enqueued_at >= f.since",
    "until": "j.enqueued_at < f.until",
    "id_suffix": f"substr(CAST(j.id AS text), {ID_LENGTH + 1} - length(f.id_suffix)) = f.id_suffix",
}
_IN_ENDED = _IN_BOTH | {
    "error_group": "j.error_group || '' = f.error_group",
    "worker_id": "j.worker_id = f.worker_id",
    "min_duration": "j.ended_at - j.started_at >= f.min_duration",
    "max_duration": "j.ended_at - j.started_at <= f.max_duration",
}


class _Source(NamedTuple):
    """A table, with a condition that one of its indexes serves in seq order."""

    table: str
    indexed: str = "true"
    can_check: dict[str, str] | None = None


_ENDED = _Source("ended", can_check=_IN_ENDED)
_STATES = {
    State.AWAITING_PARENT: _Source("waiting", "awaiting"),
    State.SCHEDULED: _Source("waiting"),
    State.LEASED: _Source("leases"),
    State.SUCCEEDED: _Source(
        "ended", "true", _IN_ENDED | {"states": "j.state || '' = 'succeeded'"}
    ),
    **{
        state: _Source(
            "ended", f"state <> 'succeeded' AND state = '{state}'", _IN_ENDED | {"states": "true"}
        )
        for state in sorted(TERMINAL - {State.SUCCEEDED})
    },
}


@reads
async def find(db: Session, filter: JobFilter, span: Span, limit: int) -> Found:
    checks, order = _checks(db.sql, filter), "ASC" if span.oldest_first else "DESC"
    if filter.error_group:
        span = await error_totals.narrow(db, filter, span)
    searched, pages = span, []
    for source in _sources(filter):
        within = f"{source.indexed} AND seq BETWEEN $17 AND $18"
        walk = f"SELECT seq FROM wl.{source.table} WHERE {within} ORDER BY seq {order}"
        if source.can_check and checks.keys() <= source.can_check.keys():
            # Rows that lie side by side are the cheapest to read.
            budget = _BUDGET_IN_ONE_TABLE if source.indexed == "true" else _BUDGET
            own = [source.can_check[field] for field in checks]
            page = f"""SELECT seq FROM {_FILTER} CROSS JOIN wl.{source.table} j
                       WHERE {" AND ".join([within, *own])} ORDER BY seq"""
        else:
            budget = _BUDGET
            page = f"""SELECT s.seq FROM ({walk} LIMIT {budget + 1000}) s
                       {db.sql.join("wl.jobs", "j", "j.seq = s.seq")}
                       {state_joins(db.sql) if checks.keys() & {"states", *_OF_AN_ATTEMPT} else ""}
                       CROSS JOIN {_FILTER}
                       WHERE {" AND ".join(checks.values()) or "true"} ORDER BY s.seq"""
        pages.append(f"SELECT seq FROM ({page} {order} LIMIT $19) page")
        if checks:
            edge = f"SELECT seq FROM {_FILTER}, ({walk} LIMIT 1 OFFSET {budget}) s"
            for (seq,) in await db.fetch(edge, *_arguments(filter, searched, limit)):
                searched = searched.through(seq)

    chosen = f"{' UNION '.join(pages)} ORDER BY seq {order} LIMIT $19"
    jobs = await select_jobs(db, chosen, *_arguments(filter, searched, limit + 1))
    jobs.sort(key=lambda job: job.seq, reverse=not span.oldest_first)
    if len(jobs) > limit:
        return Found(jobs[:limit], span.beyond(jobs[limit - 1].seq))
    if searched == span:
        return Found(jobs, None)
    # A misspelt name need not be sought among all the other jobs.
    named = filter.queue or filter.name
    if named and not (jobs or await tallies.has_any(db, filter.queue, filter.name)):
        return Found([], None)
    return Found(jobs, span.beyond(searched.high if span.oldest_first else searched.low))


def _checks(sql: Dialect, filter: JobFilter) -> dict[str, str]:
    """For each field that the filter sets, a condition on the job `j` and its `state_joins`."""
    strpos, error = sql.strpos, "error"
    if filter.hides_parents:
        error = f"""CASE WHEN {strpos}(error, '{NAMES_A_PARENT}') = 1
                    THEN '{NAMES_A_PARENT}' || substr(error, {_PAST_THE_ID}) ELSE error END"""
    duration = "coalesce(e.ended_at - e.started_at, f.now - l.started_at)"
    checks = _IN_JOBS | {
        "tag": "(SELECT true FROM wl.tags WHERE tag = f.tag AND seq = j.seq)",
        "schedule_id": """(SELECT true FROM wl.schedule_runs
                           WHERE schedule_id = f.schedule_id AND seq = j.seq)""",
        "error": f"(SELECT {strpos}({error}, f.error) > 0 FROM wl.details WHERE seq = j.seq)",
        "error_group": "(SELECT error_group FROM wl.ended WHERE seq = j.seq) = f.error_group",
        "states": f"{strpos}(f.states, {STATE}) > 0",
        "worker_id": "coalesce(l.worker_id, e.worker_id) = f.worker_id",
        "min_duration": f"{duration} >= f.min_duration",
        "max_duration": f"{duration} <= f.max_duration",
    }
    return {field: check for field, check in checks.items() if getattr(filter, field)}


def _sources(filter: JobFilter) -> list[_Source]:
    if filter.workflow_id:
        return [_Source("steps", "workflow_id = $9")]
    if filter.schedule_id:
        return [_Source("schedule_runs", "schedule_id = $12")]
    if filter.tag:
        return [_Source("tags", "tag = $4")]
    if filter.key:
        return [_Source("jobs", "key <> '' AND key = $3")]
    if filter.error and (not filter.states or State.SUCCEEDED in filter.states):
        return [_Source("details")]
    states = filter.states or (FAILED if filter.error_group else frozenset())
    if any(getattr(filter, field) for field in _OF_AN_ATTEMPT):
        if not states:
            return [_STATES[State.LEASED], _ENDED]
        # A job that waits has no attempt, so `leases` then shows at once that nothing matches.
        states = states & {State.LEASED, *TERMINAL} or frozenset({State.LEASED})
    by_state = [source for state, source in _STATES.items() if state in states]
    return by_state or [_Source("jobs", can_check=_IN_JOBS)]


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
        filter.worker_id,
        filter.schedule_id,
        filter.min_duration,
        filter.max_duration,
        filter.id_suffix,
        filter.now,
        span.low,
        span.high,
        limit,
    )
