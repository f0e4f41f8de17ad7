"""Creates, upgrades and checks a store's schema on PostgreSQL."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeAlias

import asyncpg

from wakeline_broker.contract import DEFAULT_SCHEMA
from wakeline_database.outbox import OutboxSchema
from wakeline_database.postgres import url
from wakeline_database.postgres.connector import Connection
from wakeline_database.postgres.migration import read_version, upgrade
from wakeline_stores.postgres.connector import StoreConnector, check_server
from wakeline_stores.sql.schema import Schema, check_name

Target: TypeAlias = (
    "str | asyncpg.Pool[asyncpg.Record] | asyncpg.Connection[asyncpg.Record]"
    " | asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"
)


async def migrate(target: Target, *, schema: str = DEFAULT_SCHEMA) -> None:
    """Create or upgrade the store and its outbox. An asyncpg pool or connection is left open."""
    tables = store_schema(schema)
    async with _connected(target) as connection:
        await upgrade(connection, tables)
        await upgrade(connection, OutboxSchema("postgres", schema))


async def verify(target: Target, *, schema: str = DEFAULT_SCHEMA) -> None:
    """Raise SchemaError unless the store and its outbox have the versions that this code needs."""
    tables = store_schema(schema)
    async with _connected(target) as connection:
        for each in (tables, OutboxSchema("postgres", schema)):
            each.check(await read_version(connection, each))


def store_schema(name: str) -> Schema:
    check_name(name, 63, reserved="pg_")
    return Schema("postgres", name)


@asynccontextmanager
async def _connected(target: Target) -> AsyncIterator[Connection]:
    if isinstance(target, str):
        connection = await StoreConnector(url.parse(target)).connect()
        try:
            yield connection
        finally:
            connection.terminate()
    elif isinstance(target, asyncpg.Pool):
        async with target.acquire() as borrowed:
            check_server(borrowed)
            yield borrowed
    else:
        check_server(target)
        yield target
