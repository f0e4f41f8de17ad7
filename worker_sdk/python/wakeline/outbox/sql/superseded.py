"""Marks each entity change that was set aside and that a newer change has since passed.

The mark is in the row's reason, where operators see it, and outlasts the newer row.
"""

from wakeline.outbox.sql.database import Database
from wakeline.outbox.sql.dialects import Dialect
from wakeline_protocol.entity_changes import is_change

MARK = "superseded: "
UNMARKED = f"state = 'set_aside' AND reason NOT LIKE '{MARK}%'"


async def mark(database: Database, sql: Dialect) -> None:
    rows = await database.read(f"SELECT id, seq, topic, type, key FROM wl.outbox WHERE {UNMARKED}")
    changes = {id: (seq, topic, key) for id, seq, topic, type, key in rows if is_change(type, key)}
    if not changes:
        return
    query = f"SELECT topic, key, max(seq) FROM wl.outbox WHERE key {sql.in_ids} GROUP BY topic, key"
    rows = await database.read(query, [key for _, _, key in changes.values()])
    newest = {(topic, key): seq for topic, key, seq in rows}
    if ids := [
        id for id, (seq, topic, key) in changes.items() if newest.get((topic, key), 0) > seq
    ]:
        update = f"UPDATE wl.outbox SET reason = '{MARK}' || reason WHERE id {sql.in_ids}"
        await database.write(f"{update} AND {UNMARKED} RETURNING 1", ids)
