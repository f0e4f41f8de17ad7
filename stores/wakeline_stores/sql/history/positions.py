"""Turns the positions that readers see into the ordinals that the feed's rows hold, and back.

Ordinals count transitions, without gaps. Positions jump ahead to a floor whenever the store may
have gone back in time, and `feed_jumps` has a row for each jump.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from wakeline_stores.sql.database import Row, Session
from wakeline_stores.sql.dialect import Dialect


def of(ordinal: str) -> str:
    """The SQL for an ordinal's position."""
    return f"""{ordinal} + coalesce((SELECT j.position - j.ordinal FROM wl.feed_jumps j
                                     WHERE j.ordinal < {ordinal}
                                     ORDER BY j.ordinal DESC LIMIT 1), 0)"""


HEAD = f"SELECT h.position, {of('h.position')} FROM wl.feed_head h"

_TRIMMED = f"""
    SELECT trimmed.ordinal, {of("trimmed.ordinal")}
    FROM (SELECT coalesce((SELECT position - size FROM wl.feed WHERE position > 0
                           ORDER BY position LIMIT 1), h.position) AS ordinal
          FROM wl.feed_head h) AS trimmed
"""


class Place(NamedTuple):
    """The last transition at or before a position, and the feed's head."""

    ordinal: int
    position: int
    """Less than the one asked for, if that falls in a jump or beyond the head."""
    onward: int
    """The same or, if a jump comes next, where that lands."""
    head_ordinal: int
    head: int


async def locate(db: Session, position: int) -> Place:
    return (await locate_all(db, [position]))[0]


async def locate_all(db: Session, positions: Sequence[int]) -> list[Place]:
    rows = await db.fetch(_locate(db.sql), list(set(positions)))
    places = {row["value"]: _place(row) for row in rows}
    return [places[position] for position in positions]


@cache
def _locate(sql: Dialect) -> str:
    return f"""
        SELECT value, h.position, {of("h.position")},
               coalesce((SELECT position - ordinal FROM wl.feed_jumps WHERE position <= value
                         ORDER BY position DESC LIMIT 1), 0),
               (SELECT ordinal FROM wl.feed_jumps WHERE position > value
                ORDER BY position LIMIT 1),
               (SELECT position FROM wl.feed_jumps WHERE position > value
                ORDER BY position LIMIT 1)
        FROM wl.feed_head h, {sql.each("$1", "bigint")}
    """


def _place(row: Row) -> Place:
    position, head_ordinal, head, shift, jump_ordinal, next_jump = row
    ordinal = min(position - shift, head_ordinal if next_jump is None else jump_ordinal)
    onward = next_jump if ordinal == jump_ordinal else ordinal + shift
    return Place(ordinal, ordinal + shift, onward, head_ordinal, head)


async def trimmed(db: Session) -> tuple[int, int]:
    """The ordinal and position of the last transition that retention dropped, or zeros."""
    [(ordinal, position)] = await db.fetch(_TRIMMED)
    return ordinal, position


async def forget(db: Session, trimmed_to: int) -> None:
    """Keep the jump that gives the last dropped transition its position, and those after it."""
    await db.execute(
        """DELETE FROM wl.feed_jumps
           WHERE ordinal < (SELECT max(ordinal) FROM wl.feed_jumps WHERE ordinal < $1)""",
        trimmed_to,
    )
    await db.execute("DELETE FROM wl.rewinds WHERE ordinal < $1", trimmed_to)
