"""The head of each name and priority in a queue, at one index probe each."""

from typing import NamedTuple

from wakeline_stores.sql.database import Session

_HEADS = """
    WITH RECURSIVE level (name, priority) AS (
        SELECT value, (SELECT priority FROM {rows} AND name = value ORDER BY priority DESC LIMIT 1)
        FROM unnest($2::text[]) AS value
        UNION ALL
        SELECT name, (SELECT priority FROM {rows} AND name = level.name
                      AND priority < level.priority ORDER BY priority DESC LIMIT 1)
        FROM level WHERE priority IS NOT NULL
    )
    SELECT priority, name, (SELECT {time} FROM {rows} AND name = level.name
                            AND priority = level.priority ORDER BY {time} LIMIT 1)
    FROM level WHERE priority IS NOT NULL
"""
_UNKEYED = _HEADS.format(
    rows="wl.waiting WHERE queue = $1 AND key = '' AND NOT awaiting", time="due_at"
)
_KEYED = _HEADS.format(rows="wl.lanes WHERE queue = $1 AND NOT blocked", time="turn_at")
_BOTH = f"""
    SELECT *, false FROM ({_UNKEYED}) AS unkeyed UNION ALL SELECT *, true FROM ({_KEYED}) AS keyed
"""


class Head(NamedTuple):
    priority: int
    name: str
    due_at: float
    keyed: bool = False


async def unkeyed(db: Session, queue: str, names: list[str]) -> list[Head]:
    return [Head(*row) for row in await db.fetch(_UNKEYED, queue, names)]


async def keyed_and_unkeyed(db: Session, queue: str, names: list[str]) -> list[Head]:
    return [Head(*row) for row in await db.fetch(_BOTH, queue, names)]
