"""A job's fields as columns: those stored at enqueue, those that changes write, and the whole."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from wakeline_broker.contract import Failure, Job, NewJob, Origin, Progress, Retry, State, Suspicion
from wakeline_stores.sql.claiming.unread import needs_in
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Row, Session
from wakeline_stores.sql.dialect import Dialect

# Through the index: after a long drain, the table itself can be mostly empty pages.
ALL_LEASES = "wl.leases WHERE seq > 0"
STATE = """CASE WHEN w.awaiting THEN 'awaiting_parent' WHEN w.seq IS NOT NULL THEN 'scheduled'
                WHEN l.seq IS NOT NULL THEN 'leased' ELSE e.state END"""
"""The state of the job `j`, in a query that has `state_joins`."""

_DETAILS = {
    "revision": "bigint",
    "failures": "int",
    "expiries": "int",
    "parents_left": "int",
    "receipt": "text",
}
"""The fields that a change writes to `details` just as they are, with their types."""
_get_details = attrgetter(*_DETAILS)
_STATES = {state.value: state for state in State}

# Each column has the name of Job's field, but for the last four, which make its Suspicion.
_FIELDS = f"""
    j.seq, CAST(j.id AS text) AS id, j.name, j.queue, j.key, j.priority, j.enqueued_at,
    coalesce(w.attempt, l.attempt, e.attempt) AS attempt,
    coalesce(d.revision, 0) AS revision,
    coalesce(d.failures, 0) AS failures,
    coalesce(d.expiries, 0) AS expiries,
    coalesce(d.parents_left, j.parents) AS parents_left,
    coalesce(d.receipt, '') AS receipt,
    coalesce(w.due_at, l.due_at) AS due_at,
    coalesce(l.worker_id, e.worker_id, '') AS worker_id,
    coalesce(l.started_at, e.started_at) AS started_at,
    coalesce(l.stamp, 0) AS stamp,
    e.ended_at, l.expires_at, l.timeout_at, l.cancel_requested, {STATE} AS state,
    j.tags, j.origin, d.failure, d.progress, l.retry, w.name AS needs,
    s.group_size, s.since, s.alone_for, s.strikes
"""
_JSON: dict[str, Any] = {
    "tags": tuple[str, ...],
    "origin": Origin,
    "failure": Failure,
    "progress": Progress,
    "retry": Retry,
}
"""The fields that are kept as JSON, with their types."""


def new_columns(jobs: Sequence[NewJob]) -> dict[str, list[Any]]:
    """Each column of `jobs` with its values, in the order that PostgreSQL's wl.enqueue takes."""
    return {
        "id": [job.id for job in jobs],
        "name": [job.name for job in jobs],
        "queue": [job.queue for job in jobs],
        "due_at": [job.due_at for job in jobs],
        "payload": [job.payload for job in jobs],
        "key": [job.key for job in jobs],
        "priority": [job.priority for job in jobs],
        "timeout": [job.timeout for job in jobs],
        "retry": [job.retry and pack(job.retry) for job in jobs],
        "tags": [pack(job.tags) if job.tags else None for job in jobs],
        "origin": [job.origin and pack(job.origin) for job in jobs],
        "parents": [len(job.parents) for job in jobs],
        "content_type": [job.content_type for job in jobs],
        "encoding": [job.encoding for job in jobs],
    }


async def save_details(db: Session, jobs: Sequence[Job]) -> None:
    columns = {"failure": "text", "error": "text", **_DETAILS}
    await db.execute_batch(
        f"""{db.sql.insert_batch("wl.details", seq="bigint", **columns)}
            ON CONFLICT (seq) DO UPDATE
            SET {", ".join(f"{name} = excluded.{name}" for name in columns)}""",
        map(_details, jobs),
    )


async def by_seq(db: Session, seqs: list[int]) -> list[Job]:
    return await select_jobs(db, f"SELECT seq FROM wl.jobs WHERE seq {db.sql.in_list('$1')}", seqs)


async def by_id(db: Session, ids: list[str]) -> list[Job]:
    # A negative seq is a placeholder, as `aliases.py` explains. `+ 0` keeps off the index on seqs.
    chosen = f"SELECT seq FROM wl.jobs WHERE id {db.sql.in_list('$1')} AND seq + 0 > 0"
    return await select_jobs(db, chosen, ids)


async def select_jobs(db: Session, chosen: str, *args: object) -> list[Job]:
    """The jobs whose seqs the query `chosen` gives, as of one moment, in any order."""
    rows = await db.fetch(_whole_jobs(db.sql, chosen), *args)
    # Keyword arguments are matched far faster if their names are interned.
    names = list(map(sys.intern, rows[0].keys()))[:-4] if rows else []
    return [_job(names, row) for row in rows]


def state_joins(sql: Dialect) -> str:
    return f"""{sql.left_join("wl.waiting", "w", "w.seq = j.seq")}
               {sql.left_join("wl.leases", "l", "l.seq = j.seq")}
               {sql.left_join("wl.ended", "e", "e.seq = j.seq")}"""


def unfinished(seq: str) -> str:
    """The SQL for whether the job with this seq exists and has yet to end."""
    return f"""coalesce((SELECT true FROM wl.waiting WHERE seq = {seq}),
                        (SELECT true FROM wl.leases WHERE seq = {seq}), false)"""


@lru_cache(maxsize=1024)
def _whole_jobs(sql: Dialect, chosen: str) -> str:
    return f"""
        SELECT {_FIELDS} FROM ({chosen}) chosen
        {sql.join("wl.jobs", "j", "j.seq = chosen.seq")}
        {state_joins(sql)}
        {sql.left_join("wl.details", "d", "d.seq = j.seq")}
        {sql.left_join("wl.suspects", "s", "s.seq = j.seq AND e.seq IS NULL")}
    """


def _details(job: Job) -> tuple[object, ...]:
    failure = job.failure
    return job.seq, failure and pack(failure), failure and failure.searchable, *_get_details(job)


def _job(names: list[str], row: Row) -> Job:
    fields = dict(zip(names, row, strict=False))
    for name, kind in _JSON.items():
        if text := fields[name]:
            fields[name] = unpack(text, kind)
    fields["tags"] = fields["tags"] or ()
    fields["needs"] = needs_in(fields["needs"])
    fields["state"] = _STATES[fields["state"]]
    fields["cancel_requested"] = bool(fields["cancel_requested"])
    if row[-4] is not None:
        fields["suspicion"] = Suspicion(*row[-4:])
    return Job(**fields)
