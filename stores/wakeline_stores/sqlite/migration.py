"""Creates, upgrades and checks a schema on SQLite."""

import sqlite3
from typing import TypeAlias

import aiosqlite

from wakeline_broker.contract import DEFAULT_SCHEMA, StoreError
from wakeline_database.sqlite import Connection, read_version, upgrade
from wakeline_stores.sqlite.file import SqliteStore
from wakeline_stores.sqlite.memory import InlineConnection
from wakeline_stores.sqlite.store import store_schema

Target: TypeAlias = str | sqlite3.Connection | aiosqlite.Connection


async def migrate(target: Target, *, schema: str = DEFAULT_SCHEMA) -> None:
    """Create or upgrade the schema, through a URL or a connection, which is left open."""
    if isinstance(target, str):
        store = SqliteStore(target, schema=schema)
        try:
            return await store.migrate()
        finally:
            await store.close()
    tables, connection = store_schema(schema), _awaitable(target)
    if target.in_transaction and tables.scripts(after=await read_version(connection, tables)):
        raise StoreError("a migration commits; give it a connection that is not in a transaction")
    return await upgrade(connection, tables)


async def verify(target: Target, *, schema: str = DEFAULT_SCHEMA) -> None:
    """Raise SchemaError unless the schema is the version that this code needs."""
    if isinstance(target, str):
        store = SqliteStore(target, schema=schema)
        try:
            return await store.verify()
        finally:
            await store.close()
    tables = store_schema(schema)
    return tables.check(await read_version(_awaitable(target), tables))


def _awaitable(target: sqlite3.Connection | aiosqlite.Connection) -> Connection:
    return InlineConnection(target) if isinstance(target, sqlite3.Connection) else target
