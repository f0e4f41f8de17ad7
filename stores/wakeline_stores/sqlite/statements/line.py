"""Choosing among the jobs without keys, on SQLite.

A claim reads the queue's line from the front, at a cost that does not grow with the names. If too
many jobs of other names are in the way, or too many priorities with nothing due, it goes by name.
"""

import math
from itertools import groupby
from typing import NamedTuple

from wakeline_broker.contract import NEVER, Claim
from wakeline_stores.sql.claiming.declared import declared
from wakeline_stores.sql.database import Row, Session

_READS = 4
_FEW = 50

_LINE = """
    SELECT seq, due_at, size, priority, name FROM wl.waiting
    WHERE queue = $1 AND priority < $2 AND place IS NULL AND NOT awaiting
    ORDER BY priority DESC, due_at, seq LIMIT $3
"""
_PLAIN = "wl.waiting WHERE queue = $1 AND key = '' AND NOT awaiting"
_RANKED = """wl.waiting INDEXED BY wl.waiting_ranked
    WHERE queue = $1 AND priority <> 0 AND place IS NULL AND NOT awaiting"""
_FIRST_DUE = f"""
    SELECT value,
           (SELECT min(due_at) FROM {_PLAIN} AND name = value AND priority = 0 AND due_at > $3),
           (SELECT min(due_at) FROM {_RANKED} AND name = value AND due_at > $3)
    FROM json_each($2)
"""
_DUE_PRIORITIES = f"""
    SELECT priority, name FROM json_each($2) CROSS JOIN {_RANKED} AND name = value AND due_at <= $3
    LIMIT $4
"""
# Hops from one priority to the next.
_EVERY_DUE_PRIORITY = f"""
    WITH RECURSIVE level (name, priority) AS (
        SELECT value, 32767 FROM json_each($2)
        UNION ALL
        SELECT name, (SELECT max(priority) FROM {_PLAIN} AND name = level.name
                      AND priority < level.priority)
        FROM level WHERE priority IS NOT NULL
    )
    SELECT priority, name FROM level
    WHERE EXISTS (SELECT 1 FROM {_PLAIN} AND name = level.name AND priority = level.priority
                  AND due_at <= $3)
"""
_FIRST_OF_NAMES = f"""
    SELECT w.seq, w.due_at, w.size, w.priority, w.name FROM json_each($2) CROSS JOIN wl.waiting w
    WHERE w.seq IN (SELECT seq FROM {_PLAIN} AND name = value AND priority = $3 AND due_at <= $4
                    ORDER BY due_at, seq LIMIT $5)
    ORDER BY w.due_at, w.seq LIMIT $5
"""


class InLine(NamedTuple):
    seq: int
    due_at: float
    size: int
    priority: int
    name: str


async def next_in_line(db: Session, claim: Claim, now: float) -> tuple[list[InLine], float | None]:
    """The next jobs, in order, and when the one after them is due."""
    names = declared(claim).by_name
    limit, below, next_due = len(claim.slots), 32767, None
    # Going by name costs about as much as passing this many jobs.
    most = limit + _FEW + 2 * len(names)
    chosen: list[InLine] = []
    for _ in range(_READS):
        rows = list(map(InLine._make, await db.fetch(_LINE, claim.queue, below, limit)))
        own = [job for job in rows if job.name in names]
        due = chosen + [job for job in own if job.due_at <= now]
        if full := _filling(claim, due):
            return full, now
        next_due = earliest(next_due, *(job.due_at for job in own if job.due_at > now))
        if len(rows) < limit:
            return due, next_due
        if rows[-1].due_at == NEVER or (rows[-1].name in names and rows[-1].due_at > now):
            chosen, below = due, rows[-1].priority
        elif limit < most:
            limit = most
        else:
            break
    return await _next_by_name(db, claim, now)


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)


async def _next_by_name(db: Session, claim: Claim, now: float) -> tuple[list[InLine], float | None]:
    """From a few probes for each name, however many jobs of other names wait."""
    queue = claim.queue
    first = await _first_due(db, queue, declared(claim).names, -math.inf)
    chosen: list[InLine] = []
    if due := [name for name, due_at in first.items() if due_at <= now]:
        levels = await _due_priorities(db, queue, due, now)
        for priority, level in groupby(sorted(levels, reverse=True), lambda each: each[0]):
            names, wanted = [name for _, name in level], len(claim.slots) - len(chosen)
            rows = await db.fetch(_FIRST_OF_NAMES, queue, names, priority, now, wanted)
            chosen += map(InLine._make, rows)
            if full := _filling(claim, chosen):
                return full, now
        first |= await _first_due(db, queue, due, now)
    return chosen, earliest(*(due_at for due_at in first.values() if due_at > now))


async def _first_due(db: Session, queue: str, names: list[str], after: float) -> dict[str, float]:
    rows = await db.fetch(_FIRST_DUE, queue, names, after)
    return {name: first for name, *times in rows if (first := earliest(*times)) is not None}


async def _due_priorities(db: Session, queue: str, names: list[str], now: float) -> set[Row]:
    """Each priority and name that may have a due job. If few have a priority, it reads them."""
    rows = await db.fetch(_DUE_PRIORITIES, queue, names, now, _FEW)
    if len(rows) == _FEW:
        rows = await db.fetch(_EVERY_DUE_PRIORITY, queue, names, now)
    return {*map(tuple, rows), *((0, name) for name in names)}


def _filling(claim: Claim, jobs: list[InLine]) -> list[InLine]:
    """The first of the jobs, if they use up the claim's slots or bytes. Otherwise none."""
    room = claim.max_bytes
    for count, job in enumerate(jobs, 1):
        room -= job.size
        if room <= 0 or count == len(claim.slots):
            return jobs[:count]
    return []
