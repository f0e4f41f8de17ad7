"""Jobs that wait for a worker that can read them.

Like a suspect, such a job stands in `waiting` and `lanes` under a name that no worker can declare,
so ordinary claims pass over it at no cost. That name is all that is stored of its needs. It begins
with the mark, so these names lie together in the index, before all others.
"""

from wakeline_broker.contract import Unread
from wakeline_stores.sql.database import Session, reads

_MARK = "\x1e"  # Labels hold no control characters.

_FIRST, _PAST = f"'{_MARK}'", f"'{chr(ord(_MARK) + 1)}'"
_WAITING = "FROM wl.waiting WHERE NOT awaiting"
# Hops from one name to the next, and then from one queue to the next.
KINDS = f"""
    WITH RECURSIVE
    marked (name) AS (
        SELECT (SELECT name {_WAITING} AND name > {_FIRST} AND name < {_PAST}
                ORDER BY name LIMIT 1)
        UNION ALL
        SELECT (SELECT name {_WAITING} AND name > marked.name AND name < {_PAST}
                ORDER BY name LIMIT 1)
        FROM marked WHERE name IS NOT NULL
    ),
    kind (name, queue) AS (
        SELECT name, (SELECT queue {_WAITING} AND name = marked.name ORDER BY queue LIMIT 1)
        FROM marked WHERE name IS NOT NULL
        UNION ALL
        SELECT name, (SELECT queue {_WAITING} AND name = kind.name AND queue > kind.queue
                      ORDER BY queue LIMIT 1)
        FROM kind WHERE queue IS NOT NULL
    )
    SELECT queue, name FROM kind WHERE queue IS NOT NULL
"""


@reads
async def unread(db: Session) -> list[Unread]:
    rows = await db.fetch(KINDS)
    return [Unread(queue, name.split(_MARK)[1], needs_in(name)) for queue, name in rows]


def unread_name(name: str, needs: tuple[str, ...]) -> str:
    return _MARK + _MARK.join((name, *needs))


def needs_in(waiting_name: str | None) -> tuple[str, ...]:
    return tuple(waiting_name.split(_MARK)[2:]) if waiting_name else ()
