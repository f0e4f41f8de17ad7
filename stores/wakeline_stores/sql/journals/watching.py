"""What the broker asks about a job that waits in its worker."""

from collections.abc import Sequence

from wakeline_broker.contract import EntryKind, Fence, Watched
from wakeline_stores.sql.claiming import queues, start_times
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Row, Session, reads, writes
from wakeline_stores.sql.journals.waking import READY_AT

_RECHECK_SECONDS = 0.05
"""While a job is due and its queue has room, claims may use that up without a hint."""
_DUE_IN_KEY = """
    SELECT min(due_at) FROM (
        SELECT (SELECT due_at FROM wl.waiting w
                WHERE w.name = l.name AND w.queue = l.queue AND w.key = l.key
                  AND w.priority = l.priority AND NOT awaiting ORDER BY due_at LIMIT 1) AS due_at
        FROM wl.lanes l WHERE queue = $1 AND key = $2
        UNION ALL
        SELECT due_at FROM wl.wakeups WHERE queue = $1 AND key = $2
    ) AS first
"""


@reads
async def watch(
    db: Session, watches: Sequence[tuple[Fence, Sequence[int]]]
) -> list[Watched | None]:
    sql = db.sql
    query = f"""
        SELECT given.n, l.attempt, l.worker_id, l.stamp, l.queue, l.key, l.limited, l.timeout_at,
               given.place, e.name, e.kind, {READY_AT} AS ready_at
        FROM {sql.tuples("$1", n="int", seq="bigint", place="int")}
        {sql.join("wl.leases", "l", "l.seq = given.seq")}
        {sql.left_join("wl.entries", "e", "e.seq = given.seq AND e.position = given.place")}"""
    asked = [(n, fence.seq, at) for n, (fence, places) in enumerate(watches) for at in places]
    found: list[list[Row]] = [[] for _ in watches]
    for row in await db.fetch(query, pack(asked)):
        if tuple(row[1:4]) == watches[row[0]][0][1:]:
            found[row[0]].append(row)
    return [_watched(entries) if entries else None for entries in found]


def _watched(entries: Sequence[Row]) -> Watched:
    lease = entries[0]
    return Watched(
        {each["place"]: each["ready_at"] for each in entries if each["ready_at"] is not None},
        {each["name"]: each["place"] for each in entries if each["kind"] == EntryKind.RECEIVE},
        all(each["kind"] == EntryKind.SLEEP for each in entries),
        lease["queue"],
        lease["key"],
        bool(lease["limited"]),
        lease["timeout_at"],
    )


@reads
async def kept_out_from(db: Session, queue: str, key: str, now: float) -> float | None:
    """In an ordered key a suspended job keeps its place, so its lease keeps nobody out there."""
    settings, _, running = await queues.state(db, queue)
    limits, times = settings.limits, []
    if limits.concurrency and (due_at := await start_times.first_due(db, queue)) is not None:
        has_room = running < limits.concurrency
        times.append(max(due_at, now + _RECHECK_SECONDS) if has_room else due_at)
    if key and limits.per_key and not limits.ordered:
        [(due_at,)] = await db.fetch(_DUE_IN_KEY, queue, key)
        times += [] if due_at is None else [due_at]
    return min(times, default=None)


@writes
async def put_off_timeouts(db: Session, waits: Sequence[tuple[Fence, float]]) -> None:
    await db.execute_many(
        """UPDATE wl.leases SET timeout_at = timeout_at + $5
           WHERE seq = $1 AND attempt = $2 AND worker_id = $3 AND stamp = $4""",
        [(*fence, seconds) for fence, seconds in sorted(waits)],
    )
