"""Lanes: which keys may have work, and in what turn.

Only the holder of a queue's lock changes its lanes. Everyone else leaves a row in `wakeups`, and
the next claim folds those in. A wake-up with a name says that a job joined that lane; one without
says that its key may no longer be blocked.
"""

from typing import NamedTuple

from wakeline_broker.contract import Deal, Lane, Standing, Waiting
from wakeline_stores.sql.database import Session

_FOLD = 20_000

_TAKE_WAKEUPS = """
    DELETE FROM wl.wakeups
    WHERE ctid = ANY(ARRAY(SELECT ctid FROM wl.wakeups WHERE queue = ANY($1) LIMIT $2))
    RETURNING queue, key, name, priority, due_at, seq
"""
# A lane that is already in line keeps its place; one that was parked for later joins the end.
_WAKE = """
    INSERT INTO wl.lanes AS lane (queue, key, name, priority, turn_at, first_seq, woken_at)
    SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::int[], $5::float8[], $6::bigint[],
                         $7::float8[]) AS new (queue, key, name, priority, due_at, seq, now)
    WHERE (SELECT true FROM wl.waiting
           WHERE name = new.name AND queue = new.queue AND key = new.key
             AND priority = new.priority AND NOT awaiting LIMIT 1)
    ON CONFLICT (queue, key, name, priority) DO UPDATE
    SET turn_at = greatest(excluded.turn_at, excluded.woken_at), woken_at = excluded.woken_at
    WHERE lane.turn_at > greatest(excluded.turn_at, excluded.woken_at)
"""
# A lane may have been parked until the due time of an ordered key's head, which is now gone.
_UNBLOCK = """
    UPDATE wl.lanes SET blocked = false, turn_at = CASE WHEN turn_at > $3 THEN $3 ELSE turn_at END
    WHERE ctid = ANY(ARRAY(
        SELECT l.ctid FROM unnest($2::text[]) AS value
        JOIN wl.lanes l ON l.queue = $1 AND l.key = value
        WHERE l.blocked OR l.turn_at > $3
    ))
"""
_FIRST_LANES = """ANY(ARRAY(
    SELECT ctid FROM wl.lanes
    WHERE queue = $1 AND name = value AND priority = $3 AND turn_at <= $4 AND NOT blocked
    ORDER BY turn_at, turn, first_seq LIMIT $5
))""".replace("\n", " ")
_NEXT_KEYS = f"""
    SELECT l.turn_at, l.turn, l.first_seq, l.key FROM unnest($2::text[]) AS value
    JOIN wl.lanes l ON l.ctid = {_FIRST_LANES}
"""
_FIRST_JOBS = """ANY(ARRAY(
    SELECT seq FROM wl.waiting
    WHERE name = {name} AND queue = $1 AND key = {key} AND priority = $3 AND NOT awaiting
    ORDER BY due_at, seq LIMIT $4
))""".replace("\n", " ")
_LANES = f"""
    SELECT l.key, l.name, l.ctid, l.turn_at, l.turn, l.first_seq, w.seq, w.due_at, w.size
    FROM unnest($5::text[]) AS value
    JOIN wl.lanes l ON l.queue = $1 AND l.key = value
    LEFT JOIN wl.waiting w ON w.seq = {_FIRST_JOBS.format(name="l.name", key="l.key")}
    WHERE l.priority = $3 AND l.name = ANY($2) AND NOT l.blocked
"""
_UNKEYED = f"""
    SELECT w.name, w.seq, w.due_at, w.size FROM unnest($2::text[]) AS value
    JOIN wl.waiting w ON w.seq = {_FIRST_JOBS.format(name="value", key="''")}
"""
_STANDINGS = """
    SELECT value, (SELECT count(*) FROM wl.leases WHERE limited AND queue = $1 AND key = value),
           w.seq, w.due_at, w.size, w.name, w.priority, w.awaiting
    FROM unnest($2::text[]) AS value
    LEFT JOIN wl.waiting w ON w.seq = CASE WHEN $3 THEN ({head}) END
""".format(
    head="SELECT seq FROM wl.waiting WHERE queue = $1 AND key = value AND place IS NOT NULL "
    "ORDER BY place LIMIT 1"
)
_PARK = """
    UPDATE wl.lanes SET turn_at = new.turn_at, turn = new.turn, blocked = new.blocked
    FROM unnest($1::tid[], $2::float8[], $3::bigint[], $4::boolean[])
         AS new (address, turn_at, turn, blocked)
    WHERE wl.lanes.ctid = new.address
"""

Addresses = dict[tuple[str, str], object]
"""Where each lane's row is, by key and name. Valid while the queue's lock is held."""


class Folded(NamedTuple):
    some: bool
    all: bool


async def fold(db: Session, queues: list[str], now: float) -> Folded:
    """Bring these queues' lanes up to date with a batch of wake-ups."""
    wakeups = await db.fetch(_TAKE_WAKEUPS, queues, _FOLD)
    joined: dict[tuple[str, str, str, int], tuple[float, int]] = {}
    freed: dict[str, set[str]] = {}
    for queue, key, name, priority, due_at, seq in wakeups:
        if name is None:
            freed.setdefault(queue, set()).add(key)
        else:
            first = joined.get((queue, key, name, priority), (due_at, seq))
            joined[queue, key, name, priority] = min(first, (due_at, seq))
    await db.execute_many(_WAKE, [(*lane, *first, now) for lane, first in joined.items()])
    for queue, keys in freed.items():
        await db.execute(_UNBLOCK, queue, list(keys), now)
    return Folded(some=bool(wakeups), all=len(wakeups) < _FOLD)


async def reconsider(db: Session, queue: str) -> None:
    """Forget all that was concluded under other limits."""
    await db.execute("UPDATE wl.lanes SET blocked = false, turn_at = 0 WHERE queue = $1", queue)


async def next_keys(
    db: Session, queue: str, names: list[str], priority: int, limit: int, now: float
) -> list[str]:
    rows = await db.fetch(_NEXT_KEYS, queue, names, priority, now, limit) if names else ()
    return list(dict.fromkeys(key for *_, key in sorted(map(tuple, rows))))[:limit]


async def load(
    db: Session, queue: str, names: list[str], priority: int, keys: list[str], depth: int
) -> tuple[list[Lane], Addresses]:
    lanes: dict[tuple[str, str], Lane] = {}
    addresses: Addresses = {}
    rows = await db.fetch(_LANES, queue, names, priority, depth + 1, keys)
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
    lanes: dict[str, Lane] = {}
    for name, seq, due_at, size in await db.fetch(_UNKEYED, queue, names, priority, depth + 1):
        lane = lanes.setdefault(name, Lane("", name, priority, *turn, seq, []))
        lane.jobs.append(Waiting(seq, due_at, size))
    for lane in _in_order(list(lanes.values())):
        lane.turn_at, lane.first_seq = max(lane.turn_at, lane.jobs[0].due_at), lane.jobs[0].seq
    return list(lanes.values())


async def standings(db: Session, queue: str, keys: list[str], ordered: bool) -> dict[str, Standing]:
    return {
        key: Standing(
            running,
            None if seq is None else Waiting(seq, due_at, size),
            None if seq is None or awaiting else (name, priority),
        )
        for key, running, seq, due_at, size, name, priority, awaiting in await db.fetch(
            _STANDINGS, queue, keys, ordered
        )
    }


async def save(db: Session, deal: Deal, addresses: Addresses) -> None:
    await db.execute_many(
        _PARK, [(addresses[e.key, e.name], e.turn_at, e.turn, e.blocked) for e in deal.parked]
    )
    if emptied := [addresses[lane.key, lane.name] for lane in deal.emptied]:
        await db.execute("DELETE FROM wl.lanes WHERE ctid = ANY($1)", emptied)


def _in_order(lanes: list[Lane]) -> list[Lane]:
    for lane in lanes:
        lane.jobs.sort(key=lambda job: (job.due_at, job.seq))
    return lanes
