"""SQLite's hot statements. Each statement is a hop to another thread, so none is run per job."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from wakeline_broker.contract import (
    Beat,
    Floor,
    LeaseStatus,
    Reason,
    Run,
    State,
    Succeeded,
    Success,
)
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Fence, Row, Session, fence_of
from wakeline_stores.sql.history import feed, positions
from wakeline_stores.sql.jobs.tallies import tally
from wakeline_stores.sqlite.hot_claim import lease, take
from wakeline_stores.sqlite.hot_enqueue import insert


class SqliteStatements:
    insert = staticmethod(insert)
    take = staticmethod(take)
    lease = staticmethod(lease)

    async def renew(
        self, db: Session, beats: Sequence[Beat], lease_seconds: float, now: float
    ) -> list[LeaseStatus]:
        held = await _held(db, beats, "cancel_requested, timeout_at")
        passed = [beat for beat in beats if fence_of(beat) in held]
        await db.execute(
            """UPDATE wl.leases SET expires_at = min($2, coalesce(timeout_at, $2)) + $3
               WHERE seq = ANY($1)""",
            [beat.seq for beat in passed],
            now,
            lease_seconds,
        )
        await db.execute_many(
            """INSERT INTO wl.details (seq, progress, checkpoint) VALUES ($1, $2, $3)
               ON CONFLICT (seq) DO UPDATE SET
                   progress = coalesce(excluded.progress, progress),
                   checkpoint = coalesce(excluded.checkpoint, checkpoint)""",
            [
                (beat.seq, pack(beat.progress), beat.checkpoint)
                for beat in passed
                if beat.progress is not None or beat.checkpoint is not None
            ],
        )
        rows = (held.get(fence_of(beat)) for beat in beats)
        return [LeaseStatus.of(row[3], row[4], now) if row else LeaseStatus.LOST for row in rows]

    async def succeed(
        self, db: Session, successes: Sequence[Success], now: float, history: bool
    ) -> Succeeded:
        held = await _held(db, successes, "id, name, queue, key, started_at, limited, has_children")
        rows = [held.pop(fence_of(each), None) for each in successes]
        done = [(success, row) for success, row in zip(successes, rows, strict=True) if row]
        await db.execute("DELETE FROM wl.leases WHERE seq = ANY($1)", [s.seq for s, _ in done])
        await db.execute_many(
            """INSERT INTO wl.ended (seq, attempt, worker_id, name, queue, started_at, ended_at,
                                     kept_from, state, content_type, encoding, output)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $7, 'succeeded', $8, $9, $10)""",
            [
                (seq, attempt, worker_id, name, queue, started_at, now,
                 success.content_type, success.encoding, success.output)
                for success, (seq, attempt, worker_id, _, name, queue, _, started_at, _, _) in done
            ],
        )  # fmt: skip
        entries = [feed.entry(row[3], row[4], row[5], row[6], row[1]) for _, row in done]
        await feed.append(db, [feed.Run(State.SUCCEEDED, Reason.SUCCEEDED, entries)], now, history)
        await tally(
            db,
            added=((row[5], row[4], State.SUCCEEDED) for _, row in done),
            removed=((row[5], row[4], State.LEASED) for _, row in done),
        )
        limited = {(row[5], row[6]) for _, row in done if row[8]}
        await db.execute_many(
            "INSERT INTO wl.wakeups (queue, key) VALUES ($1, $2)",
            sorted((queue, key) for queue, key in limited if key),
        )
        parents = [(row[0],) for _, row in done if row[9]]
        await db.execute_many("INSERT INTO wl.endings (seq) VALUES ($1)", parents)
        freed = sorted({queue for queue, _ in limited})
        started = Counter([(row[5], row[4], row[7]) for _, row in done])
        runs = [Run(*kind, jobs) for kind, jobs in started.items()]
        return Succeeded([row is not None for row in rows], freed, bool(parents), runs)

    async def number_feed(self, db: Session, floor: Floor) -> tuple[int, int]:
        [(counted, before)] = await db.fetch(positions.HEAD)
        total, numbered = counted, []
        for id, size in await db.fetch(
            "SELECT id, size FROM wl.feed WHERE position IS NULL ORDER BY id"
        ):
            total += size
            numbered.append((id, total))
        if not numbered:
            return before, before
        await db.execute_many("UPDATE wl.feed SET position = $2 WHERE id = $1", numbered)
        await db.execute("UPDATE wl.feed_head SET position = $1", total)
        if floor.position <= before or before >= (floor.unless_at or math.inf):
            return before, before + total - counted
        jump = "INSERT INTO wl.feed_jumps (ordinal, position) VALUES ($1, $2)"
        await db.execute(jump, counted, floor.position)
        return before, floor.position + total - counted

    async def draw_seqs(self, db: Session, count: int) -> list[int]:
        [(last,)] = await db.fetch(
            """UPDATE sqlite_sequence SET seq = seq + $1 WHERE name = 'wl.jobs' COLLATE NOCASE
               RETURNING seq""",
            count,
        )
        return list(range(last - count + 1, last + 1))

    async def lock(self, db: Session, names: Collection[str]) -> None:
        """The transaction holds the whole database already."""

    async def lock_graph(self, db: Session) -> None:
        """Likewise."""


async def _held(
    db: Session, fences: Sequence[Beat] | Sequence[Success], columns: str
) -> dict[Fence, Row]:
    """The leases on these jobs, by their fence."""
    rows = await db.fetch(
        f"SELECT seq, attempt, worker_id, {columns}, stamp FROM wl.leases WHERE seq = ANY($1)",
        [fence.seq for fence in fences],
    )
    return {(*row[:3], row[-1]): row[:-1] for row in rows}
