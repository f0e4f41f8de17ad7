"""SQLite, through aiosqlite: a URL's file, a connection to it, its faults, and migration."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import aiosqlite

from wakeline_database.errors import StoreError
from wakeline_database.schema import VersionedSchema

BUSY_SECONDS = 5


class Connection(Protocol):
    """The part of aiosqlite's connection that a migration uses."""

    async def execute_fetchall(self, sql: str, parameters: Iterable[Any]) -> Iterable[Any]: ...

    async def executescript(self, sql_script: str) -> object: ...

    async def rollback(self) -> None: ...


def parse(url: str) -> Path:
    scheme, _, path = url.strip().partition(":///")
    if "/" in scheme or not path or path == ":memory:" or "?" in path:
        # The URL is not quoted, since it may hold a passphrase.
        raise StoreError(
            "the database's URL names no plain file; write sqlite:///relative.db or "
            "sqlite:////absolute.db, without options, or memory:// for a store that keeps nothing"
        )
    return Path(path).absolute()


async def connect(path: Path) -> aiosqlite.Connection:
    # If aiosqlite itself fails to open a file, it does not wait for its thread to end.
    opened = sqlite3.connect(
        path, isolation_level=None, timeout=BUSY_SECONDS, check_same_thread=False
    )
    return await aiosqlite.Connection(lambda: opened, iter_chunk_size=64)


def is_transient(fault: BaseException) -> bool:
    primary_code = getattr(fault, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)


async def read_version(connection: Connection, schema: VersionedSchema) -> int | None:
    async def fetch(sql: str) -> list[Any]:
        return list(await connection.execute_fetchall(schema.render(sql), ()))

    if not await fetch(f"SELECT 1 WHERE {schema.has_table(schema.version_table)}"):
        return None
    [(found,)] = await fetch(f"SELECT max(version) FROM wl.{schema.version_table}")
    if (
        (found or 0) > schema.version
        and await fetch(f"SELECT 1 WHERE {schema.has_table(schema.compatibility_table)}")
        and await fetch(f"SELECT 1 WHERE {schema.serves_this_code}")
    ):
        return schema.version
    return None if found is None else int(found)


async def upgrade(connection: Connection, schema: VersionedSchema) -> None:
    for script in schema.scripts(after=await read_version(connection, schema)):
        try:
            await connection.executescript(script)
        except BaseException:
            await connection.rollback()
            raise
    schema.check(await read_version(connection, schema))
