"""Named observers' cursors, and the deliveries that they gave up on."""

from wakeline_broker.contract import (
    Audit,
    DeadDelivery,
    Failure,
    LostRange,
    Observer,
    Transition,
    TransitionFilter,
)
from wakeline_stores.sql.admin import audit_log
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Row, Session, reads, writes

_CREATE = """
    INSERT INTO wl.observers
        (id, revision, filter, position, consumer_id, expires_at, failures, retry_at, lost)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
    ON CONFLICT (id) DO NOTHING RETURNING id
"""
_UPDATE = """
    UPDATE wl.observers
    SET revision = CAST($2 AS bigint), filter = $3, position = $4, consumer_id = $5,
        expires_at = $6, failures = $7, retry_at = $8, lost = $9
    WHERE id = $1 AND revision = CAST($2 AS bigint) - 1
      AND expires_at = coalesce($10, expires_at) RETURNING id
"""
_SAVE_FAILURE = """
    INSERT INTO wl.observer_failures (observer_id, failure) VALUES ($1, $2)
    ON CONFLICT (observer_id) DO UPDATE SET failure = excluded.failure
"""


@reads
async def observers(db: Session, observer_id: str | None = None) -> list[Observer]:
    rows = await db.fetch(
        """SELECT id, revision, filter, position, consumer_id, expires_at, failures, retry_at,
                  lost, dead_deliveries,
                  (SELECT failure FROM wl.observer_failures
                   WHERE observer_id = id AND failures > 0) AS failure
           FROM wl.observers WHERE id = coalesce($1, id)""",
        observer_id,
    )
    return [_observer(row) for row in rows]


@writes
async def save_observer(
    db: Session,
    observer: Observer,
    *,
    dead: DeadDelivery | None = None,
    settled: int | None = None,
    audit: Audit | None = None,
) -> bool:
    saved = await db.fetch(
        _UPDATE if observer.revision else _CREATE,
        observer.id,
        observer.revision,
        pack(observer.filter),
        observer.position,
        observer.consumer_id,
        observer.expires_at,
        observer.failures,
        observer.retry_at,
        pack(observer.lost),
        *([observer.follows] if observer.revision else []),
    )
    if saved and observer.failures:
        await db.execute(_SAVE_FAILURE, observer.id, pack(observer.failure))
    if saved and (dead or settled):
        await _replace_dead(db, observer.id, dead, settled)
    await audit_log.record(db, audit, len(saved))
    return bool(saved)


@writes
async def remove_observer(db: Session, observer: Observer, audit: Audit) -> bool:
    removed = await db.fetch(
        "DELETE FROM wl.observers WHERE id = $1 AND revision = $2 RETURNING 1",
        observer.id,
        observer.revision,
    )
    if removed:
        await db.execute("DELETE FROM wl.dead_deliveries WHERE observer_id = $1", observer.id)
        await db.execute("DELETE FROM wl.observer_failures WHERE observer_id = $1", observer.id)
        await audit_log.record(db, audit)
    return bool(removed)


@reads
async def dead_deliveries(
    db: Session, observer_id: str, after: int, limit: int, *, only_replaying: bool = False
) -> list[DeadDelivery]:
    rows = await db.fetch(
        f"""SELECT transition, failure, failed_at, replaying FROM wl.dead_deliveries
            WHERE observer_id = $1 AND position > $2 {"AND replaying" if only_replaying else ""}
            ORDER BY position LIMIT $3""",
        observer_id,
        after,
        limit,
    )
    return [
        DeadDelivery(
            unpack(transition, Transition), unpack(failure, Failure), failed_at, bool(replaying)
        )
        for transition, failure, failed_at, replaying in rows
    ]


@writes
async def replay(db: Session, observer_id: str, position: int | None, audit: Audit) -> int:
    which = "observer_id = $1 AND position BETWEEN $2 AND $3"
    return await _replay(db, audit, which, observer_id, position or 0, position or 2**63 - 1)


@writes
async def replay_until(db: Session, observer_id: str, failed_by: float, audit: Audit) -> int:
    return await _replay(db, audit, "observer_id = $1 AND failed_at <= $2", observer_id, failed_by)


async def _replay(db: Session, audit: Audit, which: str, *args: object) -> int:
    await db.execute(f"UPDATE wl.dead_deliveries SET replaying = true WHERE {which}", *args)
    [(count,)] = await db.fetch(f"SELECT count(*) FROM wl.dead_deliveries WHERE {which}", *args)
    await audit_log.record(db, audit, count)
    return int(count)


async def _replace_dead(
    db: Session, observer_id: str, dead: DeadDelivery | None, settled: int | None
) -> None:
    removed = await db.fetch(
        f"""DELETE FROM wl.dead_deliveries
            WHERE observer_id = $1 AND position {db.sql.in_list("$2")} RETURNING 1""",
        observer_id,
        [settled or 0, dead.transition.position if dead else 0],
    )
    if dead:
        await db.execute(
            """INSERT INTO wl.dead_deliveries
                   (observer_id, position, transition, failure, failed_at, replaying)
               VALUES ($1, $2, $3, $4, $5, $6)""",
            observer_id,
            dead.transition.position,
            pack(dead.transition),
            pack(dead.failure),
            dead.failed_at,
            dead.replaying,
        )
    await db.execute(
        "UPDATE wl.observers SET dead_deliveries = dead_deliveries + $2 WHERE id = $1",
        observer_id,
        (1 if dead else 0) - len(removed),
    )


def _observer(row: Row) -> Observer:
    filter, lost = unpack(row["filter"], TransitionFilter), unpack(row["lost"], LostRange)
    failure = unpack(row["failure"], Failure)
    return Observer(**dict(row, filter=filter, lost=lost, failure=failure))
