"""Lanes: which keys may have work, and in what turn.

Only the holder of a queue's lock changes its lanes. Everyone else leaves a row in `wakeups`, and
the next claim folds those in. A wake-up with a name says that a job joined that lane; one without
says that its key may no longer be blocked.
"""

from functools import cache
from typing import NamedTuple

from wakeline_broker.contract import Deal, Lane, Standing, Waiting
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.dialect import Dialect

_FOLD = 20_000


Addresses = dict[tuple[str, str], object]
"""Where each lane's row is, by key and name. Valid while the queue's lock is held."""


class Folded(NamedTuple):
    some: bool
    all: bool


async def fold(db: Session, queues: list[str], now: float) -> Folded:
    """Bring these queues' lanes up to date with a batch of wake-ups."""
    sql = db.sql
    some = f"SELECT {sql.row_id} FROM wl.wakeups WHERE queue {sql.in_list('$1')} LIMIT $2"
    take = f"""DELETE FROM wl.wakeups WHERE {sql.row_id} {sql.in_query(some)}
               RETURNING queue, key, name, priority, due_at, seq"""
    wakeups = await db.fetch(take, queues, _FOLD)
    joined: dict[tuple[str, str, str, int], tuple[float, int]] = {}
    freed: dict[str, set[str]] = {}
    for queue, key, name, priority, due_at, seq in wakeups:
        if name is None:
            freed.setdefault(queue, set()).add(key)
        else:
            first = joined.get((queue, key, name, priority), (due_at, seq))
            joined[queue, key, name, priority] = min(first, (due_at, seq))
    await db.execute_batch(_wake(sql), [(*lane, *first, now) for lane, first in joined.items()])
    for queue, keys in freed.items():
        await db.execute(_unblock(sql), queue, list(keys), now)
    return Folded(some=bool(wakeups), all=len(wakeups) < _FOLD)


@cache
def _wake(sql: Dialect) -> str:
    """A lane that is already in line keeps its place. One parked for later joins the end."""
    lane = {"queue": "text", "key": "text", "name": "text", "priority": "int"}
    turn_at = f"{sql.greatest}(excluded.turn_at, excluded.woken_at)"
    return f"""
        INSERT INTO wl.lanes AS lane (queue, key, name, priority, turn_at, first_seq, woken_at)
        SELECT * FROM {sql.batch(**lane, due_at="float8", seq="bigint", now="float8")}
        WHERE (SELECT true FROM wl.waiting
               WHERE name = new.name AND queue = new.queue AND key = new.key
                 AND priority = new.priority AND NOT awaiting LIMIT 1)
        ON CONFLICT (queue, key, name, priority) DO UPDATE
        SET turn_at = {turn_at}, woken_at = excluded.woken_at WHERE lane.turn_at > {turn_at}
    """


def _unblock(sql: Dialect) -> str:
    """A lane may have been parked until the due time of an ordered key's first job, now gone."""
    held = f"""SELECT l.{sql.row_id} FROM {sql.each("$2", "text")}
               {sql.join("wl.lanes", "l", "l.queue = $1 AND l.key = value")}
               WHERE l.blocked OR l.turn_at > $3"""
    return f"""UPDATE wl.lanes
               SET blocked = false, turn_at = CASE WHEN turn_at > $3 THEN $3 ELSE turn_at END
               WHERE {sql.row_id} {sql.in_query(held)}"""


async def reconsider(db: Session, queue: str) -> None:
    """Forget all that was concluded under other limits."""
    await db.execute("UPDATE wl.lanes SET blocked = false, turn_at = 0 WHERE queue = $1", queue)


async def next_keys(
    db: Session, queue: str, names: list[str], priority: int, limit: int, now: float
) -> list[str]:
    sql = db.sql
    first = f"""
        SELECT {sql.row_id} FROM wl.lanes
        WHERE queue = $1 AND name = value AND priority = $3 AND turn_at <= $4 AND NOT blocked
        ORDER BY turn_at, turn, first_seq LIMIT $5"""
    query = f"""SELECT l.turn_at, l.turn, l.first_seq, l.key FROM {sql.each("$2", "text")}
                {sql.join("wl.lanes", "l", f"l.{sql.row_id} {sql.in_query(first)}")}"""
    rows = await db.fetch(query, queue, names, priority, now, limit) if names else ()
    return list(dict.fromkeys(key for *_, key in sorted(map(tuple, rows))))[:limit]


async def load(
    db: Session, queue: str, names: list[str], priority: int, keys: list[str], depth: int
) -> tuple[list[Lane], Addresses]:
    sql = db.sql
    query = f"""
        SELECT l.key, l.name, l.{sql.row_id}, l.turn_at, l.turn, l.first_seq,
               w.seq, w.due_at, w.size
        FROM {sql.each("$5", "text")}
        {sql.join("wl.lanes", "l", "l.queue = $1 AND l.key = value")}
        {sql.left_join("wl.waiting", "w", _is_among_first(sql, "l.name", "l.key"))}
        WHERE l.priority = $3 AND l.name {sql.in_list("$2")} AND NOT l.blocked
    """
    lanes: dict[tuple[str, str], Lane] = {}
    addresses: Addresses = {}
    rows = await db.fetch(query, queue, names, priority, depth + 1, keys)
    for key, name, address, turn_at, turn, first_seq, seq, due_at, size in rows:
        if (lane := lanes.get((key, name))) is None:
            lane = lanes[key, name] = Lane(key, name, priority, turn_at, turn, first_seq, [])
            addresses[key, name] = address
        if seq is not None:
            lane.jobs.append(Waiting(seq, due_at, size))
    return _in_order(list(lanes.values())), addresses


async def load_unkeyed(
    db: Session, queue: str, names: list[str], priority: int, depth: int, turn: tuple[float, int]
) -> list[Lane]:
    """Jobs without a key have no rows in `lanes`. They share one turn, which the meter keeps."""
    query = f"""SELECT w.name, w.seq, w.due_at, w.size FROM {db.sql.each("$2", "text")}
                {db.sql.join("wl.waiting", "w", _is_among_first(db.sql, "value", "''"))}"""
    lanes: dict[str, Lane] = {}
    for name, seq, due_at, size in await db.fetch(query, queue, names, priority, depth + 1):
        lane = lanes.setdefault(name, Lane("", name, priority, *turn, seq, []))
        lane.jobs.append(Waiting(seq, due_at, size))
    for lane in _in_order(list(lanes.values())):
        lane.turn_at, lane.first_seq = max(lane.turn_at, lane.jobs[0].due_at), lane.jobs[0].seq
    return list(lanes.values())


async def standings(db: Session, queue: str, keys: list[str], ordered: bool) -> dict[str, Standing]:
    first = """SELECT seq FROM wl.waiting WHERE queue = $1 AND key = value AND place IS NOT NULL
               ORDER BY place LIMIT 1"""
    query = f"""
        SELECT value, (SELECT count(*) FROM wl.leases WHERE limited AND queue = $1 AND key = value),
               w.seq, w.due_at, w.size, w.name, w.priority, w.awaiting
        FROM {db.sql.each("$2", "text")}
        {db.sql.left_join("wl.waiting", "w", f"w.seq = CASE WHEN $3 THEN ({first}) END")}
    """
    rows = await db.fetch(query, queue, keys, ordered)
    return {
        key: Standing(
            running,
            None if seq is None else Waiting(seq, due_at, size),
            None if seq is None or awaiting else (name, priority),
        )
        for key, running, seq, due_at, size, name, priority, awaiting in rows
    }


async def save(db: Session, deal: Deal, addresses: Addresses) -> None:
    sql = db.sql
    await db.execute_batch(
        f"""UPDATE wl.lanes SET turn_at = new.turn_at, turn = new.turn, blocked = new.blocked
            FROM {sql.batch(address="tid", turn_at="float8", turn="bigint", blocked="boolean")}
            WHERE wl.lanes.{sql.row_id} = new.address""",
        [(addresses[e.key, e.name], e.turn_at, e.turn, e.blocked) for e in deal.parked],
    )
    if emptied := [addresses[lane.key, lane.name] for lane in deal.emptied]:
        await db.execute(f"DELETE FROM wl.lanes WHERE {sql.row_id} {sql.in_list('$1')}", emptied)


def _is_among_first(sql: Dialect, name: str, key: str) -> str:
    """The SQL for whether `w` is one of the first $4 jobs of a lane in queue $1 at priority $3."""
    first = f"""
        SELECT seq FROM wl.waiting
        WHERE name = {name} AND queue = $1 AND key = {key} AND priority = $3 AND NOT awaiting
        ORDER BY due_at, seq LIMIT $4"""
    return f"w.seq {sql.in_query(first)}"


def _in_order(lanes: list[Lane]) -> list[Lane]:
    for lane in lanes:
        lane.jobs.sort(key=lambda job: (job.due_at, job.seq))
    return lanes
