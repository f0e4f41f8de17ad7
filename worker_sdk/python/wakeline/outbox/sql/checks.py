"""What a writer finds out in the application's transaction: the version, and whether a relay runs.

On PostgreSQL a process looks once a minute at each database, by statements that cannot fail. SQLite
has no round trips, so there each write reads the version.
"""

import logging
import math
import time
from collections.abc import Collection, Generator, Hashable, Sequence
from typing import Any, TypeAlias

from wakeline.errors import TransactionError
from wakeline.outbox.sql.dialects import DIALECTS
from wakeline.outbox.sql.schema import OutboxSchema
from wakeline_database.errors import SchemaError

Queries: TypeAlias = Generator[str, Sequence[Any], None]
"""Yields statements without parameters, and is sent the rows of each."""

log = logging.getLogger("wakeline.outbox")

_EVERY = 60.0
_NEGLECTED_AFTER = 60
_REMEMBERED = 1_000
_due: dict[Hashable, float] = {}

# A read under SERIALIZABLE takes predicate locks, which could fail the application's commit.
_READABLE = """
    SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = '{schema}' AND relname IN ('outbox', 'outbox_version')
      AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
      AND (relname <> 'outbox' OR current_setting('transaction_isolation') <> 'serializable')"""
# It changes nothing. After a plain read, a transaction's first write could fail as locked.
_SQLITE_NEWER = """UPDATE wl.outbox_version SET version = version WHERE version > {version}
                   RETURNING version"""
_POSTGRES_NEWER = "SELECT version FROM wl.outbox_version WHERE version > {version}"


def before_write(tables: OutboxSchema, database: Hashable, topics: Collection[str]) -> Queries:
    """Refuses an outbox that this code cannot write to, and logs each topic that has no relay."""
    now = time.monotonic()
    keys = {topic: (tables.engine, tables.name, database, topic) for topic in topics}
    due = [topic for topic, key in keys.items() if now >= _due.get(key, -math.inf)]
    if tables.engine == "sqlite":
        readable = {"outbox", "outbox_version"}
    elif due:
        readable = {name for (name,) in (yield tables.render(_READABLE))}
    else:
        return
    if "outbox_version" in readable:  # Only version 1 may be hidden from a writer.
        yield from _check_version(tables)
    if len(_due) > _REMEMBERED:
        _due.clear()
    for topic in due:
        _due[keys[topic]] = now + _EVERY
        if "outbox" in readable:
            yield from _report_neglect(tables, topic)


def _check_version(tables: OutboxSchema) -> Queries:
    newer = yield tables.render(_SQLITE_NEWER if tables.engine == "sqlite" else _POSTGRES_NEWER)
    if not newer:
        return
    for condition in (tables.has_table(tables.compatibility_table), tables.serves_this_code):
        if not (yield tables.render(f"SELECT 1 WHERE {condition}")):
            try:
                tables.check(max(version for (version,) in newer))
            except SchemaError as error:
                raise TransactionError(str(error)) from error


def _report_neglect(tables: OutboxSchema, topic: str) -> Queries:
    """A relay takes a topic's oldest row first. One that is only behind has published lately."""
    now, hexed = DIALECTS[tables.engine].now, topic.encode().hex()
    if tables.engine == "sqlite":
        name = f"CAST(x'{hexed}' AS TEXT)"
    else:
        name = f"(SELECT convert_from(decode('{hexed}', 'hex'), 'UTF8'))"
    lately = f"(SELECT {now} - {_NEGLECTED_AFTER})"
    waited = yield tables.render(f"""
        SELECT {now} - written_at FROM (
            SELECT written_at, claimed_at FROM wl.outbox WHERE state = 'pending' AND topic = {name}
            ORDER BY topic, seq LIMIT 1) AS oldest
        WHERE claimed_at IS NULL AND written_at < {lately} AND NOT EXISTS (
            SELECT 1 FROM (
                SELECT topic FROM wl.outbox WHERE state = 'published' AND published_at > {lately}
                ORDER BY published_at DESC LIMIT 5000) AS latest
            WHERE topic = {name})""")
    for (seconds,) in waited:
        log.error("%s", no_relay(topic, seconds))


def no_relay(topic: str, seconds: float) -> str:
    return (
        f"no relay takes the topic {topic!r} from this outbox, where a row has waited "
        f"{seconds:,.0f} s; run `wakeline relay URL`, or a Relay with a route for the topic"
    )
