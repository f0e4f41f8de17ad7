"""Lanes: which keys may have work, and in what turn.

Only the holder of a queue's lock changes its lanes. Everyone else leaves a row in `wakeups`, and
the next claim folds those in. A wake-up with a name says that a job joined that lane; one without
says that its key may no longer be blocked. A claim on PostgreSQL folds them in `wl.fold_wakeups`.

A lane's `turn_at` is its place in line, and usually also when it falls due. But a claim may get the
lock after one with a later time, which has parked lanes there. Those are due as well, if their
`woken_at` has passed: a claim sets that to when the lane's next job may start.
"""

from collections.abc import Mapping
from functools import cache

from wakeline_broker.contract import Meter, Standing, Waiting
from wakeline_stores.sql.claiming.key_meters import held_until
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.dialect import Dialect

_FOLD = 20_000

RESUMES = """CASE WHEN w.attempt > 0
                  THEN (SELECT suspended_in FROM wl.journals WHERE seq = w.seq) = w.attempt END"""
"""The SQL for whether the start of the waiting job `w` ends a suspension. NULL is no."""


async def fold(db: Session, meters: Mapping[str, Meter], now: float) -> bool:
    """Fold a batch of wake-ups into these queues' lanes, and say if that was all of them."""
    sql = db.sql
    some = f"SELECT {sql.row_id} FROM wl.wakeups WHERE queue {sql.in_list('$1')} LIMIT $2"
    take = f"""DELETE FROM wl.wakeups WHERE {sql.row_id} {sql.in_query(some)}
               RETURNING queue, key, name, priority, due_at, seq"""
    wakeups = await db.fetch(take, list(meters), _FOLD)
    ends = {queue: meter.turn_time(now) for queue, meter in meters.items()}
    joined: dict[tuple[str, str, str, int], tuple[float, int]] = {}
    freed: dict[str, set[str]] = {}
    for queue, key, name, priority, due_at, seq in wakeups:
        if name is None:
            freed.setdefault(queue, set()).add(key)
        else:
            first = joined.get((queue, key, name, priority), (due_at, seq))
            joined[queue, key, name, priority] = min(first, (due_at, seq))
    rows = [(*lane, *first, ends[lane[0]]) for lane, first in joined.items()]
    await db.execute_batch(_wake(sql), rows)
    for queue, keys in freed.items():
        await db.execute(_unblock(sql), queue, list(keys), now, ends[queue])
    return len(wakeups) < _FOLD


@cache
def _wake(sql: Dialect) -> str:
    """A lane that is already in line keeps its place. One parked for later joins the end.

    To an existing lane, the new row's `turn_at` says when the job is ready, and its `woken_at`
    where the line then ends.
    """
    lane = {"queue": "text", "key": "text", "name": "text", "priority": "int"}
    ready = f"due_at, {held_until(sql, 'new')}"
    return f"""
        INSERT INTO wl.lanes AS lane (queue, key, name, priority, turn_at, first_seq, woken_at)
        SELECT queue, key, name, priority,
               {sql.greatest}({ready}), seq, {sql.greatest}({ready}, line_end)
        FROM {sql.batch(**lane, due_at="float8", seq="bigint", line_end="float8")}
        WHERE (SELECT true FROM wl.waiting
               WHERE name = new.name AND queue = new.queue AND key = new.key
                 AND priority = new.priority AND NOT awaiting LIMIT 1)
        ON CONFLICT (queue, key, name, priority) DO UPDATE
        SET turn_at = {sql.least}(lane.turn_at, excluded.woken_at),
            woken_at = {sql.least}(lane.woken_at, excluded.turn_at)
        WHERE lane.turn_at > excluded.woken_at OR lane.woken_at > excluded.turn_at
    """


@cache
def _unblock(sql: Dialect) -> str:
    """A lane may have been parked until the due time of an ordered key's first job, now gone."""
    held = f"""SELECT l.{sql.row_id} FROM {sql.each("$2", "text")}
               {sql.join("wl.lanes", "l", "l.queue = $1 AND l.key = value")}
               WHERE l.blocked OR l.turn_at > $3"""
    ready = held_until(sql, "lane")
    return f"""UPDATE wl.lanes AS lane
               SET blocked = false, woken_at = {ready},
                   turn_at = {sql.greatest}({sql.least}(turn_at, $4), {ready})
               WHERE {sql.row_id} {sql.in_query(held)}"""


async def reconsider(db: Session, queue: str, after: str, last: str) -> None:
    """Forget all that was concluded about this range of keys under other limits."""
    reset = f"""UPDATE wl.lanes AS lane SET blocked = false, turn_at = {held_until(db.sql, "lane")}
                WHERE queue = $1 AND key > $2 AND key <= $3"""
    await db.execute(reset, queue, after, last)


async def standings(db: Session, queue: str, keys: list[str], ordered: bool) -> dict[str, Standing]:
    first = """SELECT seq FROM wl.waiting WHERE queue = $1 AND key = value AND place IS NOT NULL
               ORDER BY place LIMIT 1"""
    query = f"""
        SELECT value, (SELECT count(*) FROM wl.leases WHERE limited AND queue = $1 AND key = value),
               w.seq, w.due_at, w.size, w.name, w.priority, w.awaiting, {RESUMES}
        FROM {db.sql.each("$2", "text")}
        {db.sql.left_join("wl.waiting", "w", f"w.seq = CASE WHEN $3 THEN ({first}) END")}
    """
    rows = await db.fetch(query, queue, keys, ordered)
    return {
        key: Standing(
            running,
            None if seq is None else Waiting(seq, due_at, size, bool(resumes)),
            None if seq is None or awaiting else (name, priority),
        )
        for key, running, seq, due_at, size, name, priority, awaiting, resumes in rows
    }
