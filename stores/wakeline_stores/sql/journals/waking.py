"""When a wait can go on, and making a suspended job due."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from wakeline_broker.contract import Suspension
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.jobs import tallies

READY_AT = """
    CASE WHEN e.state IS NULL OR e.state <> 'waiting' THEN 0
         WHEN e.kind = 'receive' AND (SELECT true FROM wl.signals
                                      WHERE pending = e.seq || ' ' || e.name
                                      ORDER BY position LIMIT 1) THEN 0
         ELSE e.until END
"""
"""The SQL for when the entry `e` can go on, or NULL. Nothing waits for one that is missing."""


class Woken(NamedTuple):
    seq: int
    queue: str
    name: str


async def ready_times(db: Session, waits: Mapping[int, Suspension]) -> dict[int, float | None]:
    """By each job's seq, when the first of its entries can go on. None if that takes a commit."""
    query = f"""
        SELECT given.seq, min({READY_AT}) FROM {db.sql.tuples("$1", seq="bigint", place="int")}
        {db.sql.left_join("wl.entries", "e", "e.seq = given.seq AND e.position = given.place")}
        GROUP BY given.seq"""
    places = [(seq, place) for seq, suspension in waits.items() for place in suspension.entries]
    return dict(await db.fetch(query, pack(places))) if places else {}


async def wake(db: Session, seqs: Collection[int], now: float) -> list[Woken]:
    """Make due those of these jobs that are suspended on an entry that can now go on.

    Call it in the commit that ends an entry or adds a signal, with their queues' locks held.
    """
    sql = db.sql
    query = f"""
        SELECT w.seq, w.attempt, w.queue, w.key, w.name, w.priority, j.name AS own_name,
               jn.suspension
        FROM {sql.each("$1", "bigint")}
        {sql.join("wl.journals", "jn", "jn.seq = value")}
        {sql.join("wl.waiting", "w", "w.seq = jn.seq")}
        {sql.join("wl.jobs", "j", "j.seq = jn.seq")}
        WHERE w.attempt = jn.suspended_in AND w.due_at > $2"""
    asleep = await db.fetch(query, sorted(set(seqs)), now) if seqs else ()
    times = await ready_times(db, {w["seq"]: unpack(w["suspension"], Suspension) for w in asleep})
    woken = [w for w in asleep if (at := times.get(w["seq"])) is not None and at <= now]
    if not woken:
        return []
    due = f"UPDATE wl.waiting SET due_at = $2 WHERE seq {sql.in_list('$1')}"
    await db.execute(due, [w["seq"] for w in woken], now)
    keyed = [w for w in woken if w["key"]]
    await db.execute_many(
        """INSERT INTO wl.wakeups (queue, key, name, priority, due_at, seq)
           VALUES ($1, $2, $3, $4, $5, $6), ($1, $2, NULL, NULL, NULL, NULL)""",
        [(w["queue"], w["key"], w["name"], w["priority"], now, w["seq"]) for w in keyed],
    )
    await db.execute_many(
        "UPDATE wl.attempts SET next_due_at = $3 WHERE seq = $1 AND attempt = $2",
        [(w["seq"], w["attempt"], now) for w in woken if db.history],
    )
    await tallies.stir(db, {w["queue"] for w in woken})
    return [Woken(w["seq"], w["queue"], w["own_name"]) for w in woken]
