"""Numbering the feed on SQLite."""

import math

from wakeline_broker.contract import PositionFloor
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.history import positions


async def number_feed(db: Session, floor: PositionFloor) -> tuple[int, int]:
    [(counted, before)] = await db.fetch(positions.HEAD)
    total, numbered = counted, []
    for id, size in await db.fetch(
        "SELECT id, size FROM wl.feed WHERE position IS NULL ORDER BY id"
    ):
        total += size
        numbered.append((total, id))
    if not numbered:
        return before, before
    await db.execute_batch("UPDATE wl.feed SET position = ? WHERE id = ?", numbered)
    await db.execute("UPDATE wl.feed_head SET position = $1", total)
    if floor.position <= before or before >= (floor.unless_at or math.inf):
        return before, before + total - counted
    jump = "INSERT INTO wl.feed_jumps (ordinal, position) VALUES ($1, $2)"
    await db.execute(jump, counted, floor.position)
    return before, floor.position + total - counted
