"""Creates, upgrades and checks a schema on SQLite."""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeAlias

import aiosqlite

from wakeline_broker.contract import DEFAULT_SCHEMA, StoreError
from wakeline_database.outbox import OutboxSchema
from wakeline_database.sqlite import Connection, connect, read_version, upgrade
from wakeline_stores.sqlite.file import SqliteStore
from wakeline_stores.sqlite.memory import InlineConnection
from wakeline_stores.sqlite.store import store_schema

Target: TypeAlias = str | sqlite3.Connection | aiosqlite.Connection


async def migrate(target: Target, *, schema: str = DEFAULT_SCHEMA) -> None:
    """Create or upgrade the store and its outbox. A connection is left open."""
    async with _connected(target, schema, SqliteStore.migrate) as connection:
        for tables in (store_schema(schema), OutboxSchema("sqlite", schema)):
            busy = not isinstance(target, str) and target.in_transaction
            if busy and tables.scripts(after=await read_version(connection, tables)):
                raise StoreError(
                    "a migration commits; give it a connection that is not in a transaction"
                )
            await upgrade(connection, tables)


async def verify(target: Target, *, schema: str = DEFAULT_SCHEMA) -> None:
    """Raise SchemaError unless the store and its outbox have the versions that this code needs."""
    async with _connected(target, schema, SqliteStore.verify) as connection:
        for tables in (store_schema(schema), OutboxSchema("sqlite", schema)):
            tables.check(await read_version(connection, tables))


@asynccontextmanager
async def _connected(
    target: Target, schema: str, first: Callable[[SqliteStore], Awaitable[None]]
) -> AsyncIterator[Connection]:
    """A URL's store goes first: it keeps brokers out while it migrates, and explains a bad path."""
    if not isinstance(target, str):
        yield InlineConnection(target) if isinstance(target, sqlite3.Connection) else target
        return
    store = SqliteStore(target, schema=schema)
    try:
        await first(store)
    finally:
        await store.close()
    connection = await connect(store.path)
    try:
        yield connection
    finally:
        await connection.close()
