"""The agenda: when each name's next job can start in each queue, in order of time.

No job's commit writes to it. A queue's entries hold until the queue is stirred, which is to say
that it has a row in `tallies`, and every commit that changes what can start leaves one. A review
takes those rows first and works the entries out afterwards, so a commit that it does not see
leaves its queue stirred. A reader works out the stirred queues for itself.
"""

import math
from collections.abc import Collection, Sequence

from wakeline_broker.contract import FlowRules
from wakeline_stores.sql import locks
from wakeline_stores.sql.claiming.start_times import find_start_times
from wakeline_stores.sql.database import Database, Row, Session, reads, writes
from wakeline_stores.sql.dialect import Dialect
from wakeline_stores.sql.jobs import tallies

_REVIEW_AT = 1000
"""With this many rows in `tallies`, a reader has them reviewed first."""
_BATCH = 5000

_STIRRED = "SELECT queue, count(*) FROM wl.tallies GROUP BY queue"


async def start_times(
    store: Database,
    names: Collection[str],
    queues: Collection[str],
    rules: FlowRules,
    now: float,
    until: float,
) -> dict[str, float]:
    asked = (set(names), set(queues), rules, now, until)
    if (found := await _earliest_starts(store, *asked, _REVIEW_AT)) is None:
        await review(store, rules, now)
        found = await _earliest_starts(store, *asked, math.inf)
    return found or {}


async def review(store: Database, rules: FlowRules, now: float) -> None:
    """Counts the rows first, so that it ends however fast new ones come."""
    [(rows,)] = await store.read(lambda db: db.fetch("SELECT count(*) FROM wl.tallies"))
    for _ in range(0, rows, _BATCH):
        if not await _review(store, rules, now):
            break


@writes
async def _review(db: Session, rules: FlowRules, now: float) -> bool:
    await db.lock(locks.AGENDA)
    if queues := await tallies.fold(db, _BATCH):
        await db.execute(f"DELETE FROM wl.agenda WHERE queue {db.sql.in_list('$1')}", queues)
        found = await find_start_times(db, _scheduled_kinds(db.sql), queues, rules=rules, now=now)
        enter = db.sql.insert_batch("wl.agenda", queue="text", name="text", start_at="float8")
        await db.execute_batch(enter, found)
    return bool(queues)


@reads
async def _earliest_starts(
    db: Session,
    names: set[str],
    queues: set[str],
    rules: FlowRules,
    now: float,
    until: float,
    most_rows: float,
) -> dict[str, float] | None:
    """The stirred queues are read first: a review in between then only renews the entries."""
    stirred: dict[str, int] = dict(await db.fetch(_STIRRED))
    if sum(stirred.values()) >= most_rows:
        return None
    if queues:
        entries = await _entries_by_queue(db, queues)
    else:
        entries = await _entries_by_time(db, names, until, len(stirred) + 1)
    found = [entry for entry in entries if entry["queue"] not in stirred]
    if changed := sorted(stirred.keys() & queues if queues else stirred):
        kinds = (_stirred_kinds(db.sql), changed, sorted(names))
        found += await find_start_times(db, *kinds, rules=rules, now=now)
    earliest: dict[str, float] = {}
    for queue, name, start_at in found:
        if name in names and (not queues or queue in queues):
            earliest[queue] = min(start_at, earliest.get(queue, start_at))
    return earliest


async def _entries_by_queue(db: Session, queues: set[str]) -> Sequence[Row]:
    query = f"""SELECT a.queue, a.name, a.start_at FROM {db.sql.each("$1", "text")}
                {db.sql.join("wl.agenda", "a", "a.queue = value")}"""
    return await db.fetch(query, sorted(queues))


async def _entries_by_time(db: Session, names: set[str], until: float, more: int) -> Sequence[Row]:
    """Each name's entries up to `until`, and so many more."""
    sql = db.sql
    later = f"""SELECT {sql.row_id} FROM wl.agenda WHERE name = value AND start_at > $2
                ORDER BY start_at LIMIT $3"""
    query = f"""
        SELECT a.queue, a.name, a.start_at FROM {sql.each("$1", "text")}
        {sql.join("wl.agenda", "a", "a.name = value AND a.start_at <= $2")}
        UNION ALL
        SELECT a.queue, a.name, a.start_at FROM {sql.each("$1", "text")}
        {sql.join("wl.agenda", "a", f"a.{sql.row_id} {sql.in_query(later)}")}
    """
    return await db.fetch(query, sorted(names), until, more)


def _scheduled_kinds(sql: Dialect) -> str:
    """The names that `totals` counts as scheduled in each of the queues $1."""
    return f"""SELECT t.queue, t.name FROM {sql.each("$1", "text")}
               {sql.join("wl.totals", "t", "t.queue = value AND t.state = 'scheduled'")}"""


def _stirred_kinds(sql: Dialect) -> str:
    """The same among the names $2, with those that only `tallies` knows of yet."""
    return f"""{_scheduled_kinds(sql)} WHERE t.name {sql.in_list("$2")}
               UNION SELECT queue, name FROM wl.tallies
               WHERE state = 'scheduled' AND name {sql.in_list("$2")}"""
