"""Reads a schema's version, and upgrades it."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg

from wakeline_database.errors import StoreError, StoreUnreachable
from wakeline_database.postgres import faults
from wakeline_database.postgres.connector import Connection, count_rows, holds
from wakeline_database.schema import VersionedSchema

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


async def read_version(connection: Connection, schema: VersionedSchema) -> int | None:
    table = schema.version_table
    versions = f"SELECT FROM generate_series(1, (SELECT max(version) FROM wl.{table}))"
    serves = schema.render(schema.serves_this_code)
    with _explained(f"read the schema {schema.name!r}"):
        if not await holds(connection, schema.has_table(table)):
            return None
        found = await count_rows(connection, schema.render(versions))
        if (
            found > schema.version
            and await holds(connection, schema.has_table(schema.compatibility_table))
            and await holds(connection, serves)
        ):
            return schema.version
        return found or None


async def upgrade(connection: Connection, schema: VersionedSchema) -> None:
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


async def _run_next_script(connection: Connection, schema: VersionedSchema) -> None:
    try:
        await connection.execute(schema.render(_TAKE_TURN))
        # Look again: even a script that changes nothing would lock out the brokers that came first.
        if scripts := schema.scripts(after=await read_version(connection, schema)):
            already_begun = scripts[0].replace("\nBEGIN;\n", "\n", 1)
            await connection.execute(already_begun, timeout=_SCRIPT_SECONDS)
    finally:
        if not connection.is_closed() and connection.is_in_transaction():
            await connection.execute("ROLLBACK")


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
        kind = StoreUnreachable if faults.is_transient(error) else StoreError
        denied = isinstance(error, asyncpg.InsufficientPrivilegeError)
        remedy = "grant that right, or use the schema's owner" if denied else "check the URL"
        raise kind(f"cannot {action}: {faults.describe(error)}; {remedy}") from error
