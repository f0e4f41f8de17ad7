"""Heartbeats and successes on SQLite."""

from collections import Counter
from collections.abc import Sequence

from wakeline_broker.contract import Beat, LeaseStatus, Reason, Run, State, Succeeded, Success
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Fence, Row, Session, fence_of
from wakeline_stores.sql.history import feed
from wakeline_stores.sql.jobs.tallies import tally_moves
from wakeline_stores.sql.subjobs import ends

_LISTED = "seq IN (SELECT value FROM json_each($1))"
_RENEW = f"""
    UPDATE wl.leases SET expires_at = min($2, coalesce(timeout_at, $2)) + $3 WHERE {_LISTED}
"""
_SAVE_PROGRESS = """
    INSERT INTO wl.details (seq, progress, checkpoint) VALUES (?, ?, ?)
    ON CONFLICT (seq) DO UPDATE SET progress = coalesce(excluded.progress, progress),
                                    checkpoint = coalesce(excluded.checkpoint, checkpoint)
"""
_END = """
    INSERT INTO wl.ended (seq, attempt, worker_id, name, queue, started_at, ended_at, kept_from,
                          content_type, encoding, output, state)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'succeeded')
"""
_MARK = """
    INSERT INTO wl.endings (seq) SELECT ?1
    WHERE ?2 OR (SELECT true FROM wl.edges WHERE parent = ?1 LIMIT 1)
"""


async def renew(
    db: Session, beats: Sequence[Beat], lease_seconds: float, now: float
) -> list[LeaseStatus]:
    held = await _held(db, beats, "cancel_requested, timeout_at")
    passed = [beat for beat in beats if fence_of(beat) in held]
    await db.execute(_RENEW, [beat.seq for beat in passed], now, lease_seconds)
    saving = (each for each in passed if each.progress is not None or each.checkpoint is not None)
    await db.execute_batch(
        _SAVE_PROGRESS, [(beat.seq, pack(beat.progress), beat.checkpoint) for beat in saving]
    )
    rows = (held.get(fence_of(beat)) for beat in beats)
    return [LeaseStatus.of(row[0], row[1], now) if row else LeaseStatus.LOST for row in rows]


async def succeed(db: Session, successes: Sequence[Success], now: float) -> Succeeded:
    held = await _held(db, successes, "id, name, queue, key, started_at, limited, has_children")
    recorded, ended, entries, parents = [], [], [], []
    started: list[tuple[str, str, float]] = []
    limited: set[tuple[str, str]] = set()
    for success in successes:
        lease = held.pop(fence_of(success), None)
        recorded.append(lease is not None)
        if lease is None:
            continue
        id, name, queue, key, started_at, is_limited, has_children = lease
        ended.append(
            (success.seq, success.attempt, success.worker_id, name, queue, started_at, now, now,
             success.content_type, success.encoding, success.output)
        )  # fmt: skip
        entries.append(feed.entry(id, name, queue, key, success.attempt))
        started.append((queue, name, started_at))
        if is_limited:
            limited.add((queue, key))
        if has_children:
            parents.append(success.seq)
    await db.execute(f"DELETE FROM wl.leases WHERE {_LISTED}", [row[0] for row in ended])
    await db.execute_batch(_END, ended)
    await feed.append(db, [feed.TransitionRun(State.SUCCEEDED, Reason.SUCCEEDED, entries)], now)
    await tally_moves(db, [each[:2] for each in started], State.LEASED, State.SUCCEEDED)
    woken = sorted((queue, key) for queue, key in limited if key)
    await db.execute_batch("INSERT INTO wl.wakeups (queue, key) VALUES (?, ?)", woken)
    subjobs = await ends.copy_successes(db, parents)
    await db.execute_batch(_MARK, [(seq, seq not in subjobs) for seq in parents])
    runs = [Run(*kind, jobs) for kind, jobs in Counter(started).items()]
    return Succeeded(recorded, sorted({queue for queue, _ in limited}), bool(parents), runs)


async def _held(
    db: Session, fences: Sequence[Beat] | Sequence[Success], columns: str
) -> dict[Fence, Row]:
    """These columns of the leases on these jobs, by their fence."""
    query = f"SELECT seq, attempt, worker_id, stamp, {columns} FROM wl.leases WHERE {_LISTED}"
    return {row[:4]: row[4:] for row in await db.fetch(query, [fence.seq for fence in fences])}
