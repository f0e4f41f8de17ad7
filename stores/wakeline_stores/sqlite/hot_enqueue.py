"""SQLite's statements for storing jobs."""

from collections.abc import Collection, Sequence
from itertools import groupby

from wakeline_broker.contract import NewJob, Reason, State
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.history import feed
from wakeline_stores.sql.jobs.tallies import tally

_INSERT = """
    INSERT INTO wl.jobs (id, name, queue, key, priority, enqueued_at, due_at, timeout, retry, tags,
                         origin, parents, content_type, encoding, payload)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
"""
_NEWEST = "(SELECT * FROM wl.jobs WHERE seq > (SELECT max(seq) FROM wl.jobs) - $1)"
_WAIT = f"""
    INSERT INTO wl.waiting (seq, name, queue, key, priority, due_at, attempt, size, awaiting, place)
    SELECT seq, name, queue, key, priority, due_at, 0, length(payload), parents > 0,
           CASE WHEN key <> '' THEN seq END
    FROM {_NEWEST}
"""
_WAKE = f"""
    INSERT INTO wl.wakeups (queue, key, name, priority, due_at, seq)
    SELECT queue, key, name, priority, min(due_at), min(seq) FROM {_NEWEST}
    WHERE key <> '' AND parents = 0 GROUP BY 1, 2, 3, 4
"""
_TAG = f"""
    INSERT INTO wl.tags (tag, seq)
    SELECT DISTINCT tag.value, job.seq FROM {_NEWEST} job, json_each(job.tags) tag
"""


async def insert(db: Session, jobs: Sequence[NewJob], now: float, history: bool) -> Collection[str]:
    ids = [job.id for job in jobs]
    known = {row[0] for row in await db.fetch("SELECT id FROM wl.jobs WHERE id = ANY($1)", ids)}
    firsts: dict[str, NewJob] = {}
    for job in jobs:
        if job.id not in known:
            firsts.setdefault(job.id, job)
    new = firsts.values()
    await db.execute_many(
        _INSERT,
        [
            (j.id, j.name, j.queue, j.key, j.priority, now, j.due_at, j.timeout, pack(j.retry),
             pack(j.tags or None), pack(j.origin), len(j.parents), j.content_type, j.encoding,
             j.payload)
            for j in new
        ],
    )  # fmt: skip
    await db.execute(_WAIT, len(new))
    if any(job.key for job in new):
        await db.execute(_WAKE, len(new))
    if any(job.tags for job in new):
        await db.execute(_TAG, len(new))
    runs = [
        feed.Run(state, Reason.ENQUEUED, [feed.entry(j.id, j.name, j.queue, j.key, 0) for j in run])
        for state, run in groupby(new, _first_state)
    ]
    await feed.append(db, runs, now, history)
    await tally(db, added=((job.queue, job.name, _first_state(job)) for job in new))
    return firsts.keys()


def _first_state(job: NewJob) -> State:
    return State.AWAITING_PARENT if job.parents else State.SCHEDULED
