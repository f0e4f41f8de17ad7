"""Creates, upgrades and checks a schema on PostgreSQL."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypeAlias

import asyncpg

from wakeline_broker.contract import DEFAULT_SCHEMA, StoreError
from wakeline_stores.postgres import faults, url
from wakeline_stores.postgres.connector import (
    Connection,
    Connector,
    check_server,
    count_rows,
    holds,
)
from wakeline_stores.sql.schema import SERVES_THIS_CODE, Schema, check_name

Target: TypeAlias = (
    "str | asyncpg.Pool[asyncpg.Record] | asyncpg.Connection[asyncpg.Record]"
    " | asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"
)

_PATIENCE_SECONDS = 60
_PAUSE_SECONDS = 0.5
_SCRIPT_SECONDS = 24 * 3600
# The scripts take the same lock, for when psql runs them.
_TAKE_TURN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '2s';
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SELECT pg_advisory_xact_lock(hashtextextended('wakeline migrate {schema}', 0))
"""


async def migrate(target: Target, *, schema: str = DEFAULT_SCHEMA) -> None:
    """Create or upgrade the schema, through a URL or an asyncpg pool or connection, left open."""
    tables = store_schema(schema)
    async with _connected(target) as connection:
        await upgrade(connection, tables)


async def verify(target: Target, *, schema: str = DEFAULT_SCHEMA) -> None:
    """Raise SchemaError unless the schema is the version that this code needs."""
    tables = store_schema(schema)
    async with _connected(target) as connection:
        tables.check(await read_version(connection, tables))


def store_schema(name: str) -> Schema:
    check_name(name, 63, reserved="pg_")
    return Schema("wakeline_stores.postgres", name, prefix=f'"{name}".')


async def read_version(connection: Connection, schema: Schema) -> int | None:
    exists = """EXISTS (SELECT FROM pg_tables
                        WHERE schemaname = '{schema}' AND tablename = 'schema_version')"""
    versions = "SELECT FROM generate_series(1, (SELECT max(version) FROM wl.schema_version))"
    with _explained(f"read the schema {schema.name!r}"):
        if not await holds(connection, schema.render(exists)):
            return None
        found = await count_rows(connection, schema.render(versions))
        if found > schema.version and await holds(connection, schema.render(SERVES_THIS_CODE)):
            return schema.version
        return found or None


async def upgrade(connection: Connection, schema: Schema) -> None:
    """A script that waits for a lock blocks those behind it, so it gives way and tries again."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while schema.scripts(after=(version := await read_version(connection, schema))):
        if connection.is_in_transaction():
            raise StoreError(
                "a migration commits; give it a connection that is not in a transaction"
            )
        with _explained(f"migrate the schema {schema.name!r}"):
            try:
                await _run_next_script(connection, schema)
            except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError) as error:
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"cannot migrate the schema {schema.name!r}: another session held a lock "
                        f"for {_PATIENCE_SECONDS} s; find it in pg_stat_activity, and try again"
                    ) from error
                await asyncio.sleep(_PAUSE_SECONDS)
    schema.check(version)


async def _run_next_script(connection: Connection, schema: Schema) -> None:
    try:
        await connection.execute(schema.render(_TAKE_TURN))
        # Look again: even a script that changes nothing would lock out the brokers that came first.
        if scripts := schema.scripts(after=await read_version(connection, schema)):
            already_begun = scripts[0].replace("\nBEGIN;\n", "\n", 1)
            await connection.execute(already_begun, timeout=_SCRIPT_SECONDS)
    finally:
        if not connection.is_closed() and connection.is_in_transaction():
            await connection.execute("ROLLBACK")


@asynccontextmanager
async def _connected(target: Target) -> AsyncIterator[Connection]:
    if isinstance(target, str):
        connection = await Connector(url.parse(target)).connect()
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


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
        kind = faults.Unreachable if faults.is_transient(error) else StoreError
        denied = isinstance(error, asyncpg.InsufficientPrivilegeError)
        remedy = "grant that right, or use the schema's owner" if denied else "check --store"
        raise kind(f"cannot {action}: {faults.describe(error)}; {remedy}") from error
