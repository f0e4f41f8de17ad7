"""Names a schema on SQLite, reads its version and upgrades it, on any session."""

import sqlite3

from wakeline_broker.contract import StoreError
from wakeline_stores.sql.schema import SERVES_THIS_CODE, Schema, check_name
from wakeline_stores.sqlite.session import SqliteSession

_OLDEST = (3, 35)  # The first with RETURNING.


def store_schema(name: str) -> Schema:
    if sqlite3.sqlite_version_info < _OLDEST:
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, but Wakeline needs 3.35 or "
            "later; use a newer Python build, or PostgreSQL"
        )
    check_name(name, 64, reserved="sqlite_")
    return Schema("wakeline_stores.sqlite", name, prefix=f"{name}_")


async def read_version(db: SqliteSession) -> int | None:
    exists = "SELECT 1 FROM sqlite_master WHERE name = 'wl.schema_version' COLLATE NOCASE"
    if not await db.fetch(exists):
        return None
    [(version,)] = await db.fetch("SELECT max(version) FROM wl.schema_version")
    if (version or 0) > db.schema.version and await db.fetch(f"SELECT 1 WHERE {SERVES_THIS_CODE}"):
        return db.schema.version
    return None if version is None else int(version)


async def upgrade(db: SqliteSession, schema: Schema) -> None:
    for script in schema.scripts(after=await read_version(db)):
        try:
            await db.connection.executescript(script)
        except BaseException:
            await db.connection.rollback()
            raise
    schema.check(await read_version(db))
