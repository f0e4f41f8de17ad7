"""Opens connections: picks the host, notices a pooler, and refuses a database that will not do."""

import asyncio
import ssl
from typing import Any
from urllib.parse import parse_qsl

import asyncpg

from wakeline import postgres_tls
from wakeline_broker.contract import StoreError
from wakeline_stores.postgres import faults
from wakeline_stores.postgres.url import Location, address

Connection = Any
"""An asyncpg connection, or a pool's proxy for one."""

ANSWER_SECONDS = 10.0
"""A connection that leaves a statement unanswered for this long is taken for dead."""

_OLDEST = 14
# asyncpg changes a session setting while it first looks a type up. Within a transaction it is sure
# to change it back on the same one of a pooler's connections.
_ARRAYS = """
    SELECT NULL::uuid[], NULL::int[], NULL::bigint[], NULL::float8[], NULL::bytea[], NULL::bool[],
           NULL::tid[]
"""


class Connector:
    def __init__(self, location: Location) -> None:
        self._dsns = list(location.dsns)
        self._timeout = location.connect_timeout
        self._has_connected = False
        self.pooled = location.pooled
        """Whether each transaction may run in another session, as behind PgBouncer."""

    async def connect(self) -> Connection:
        """Try each host in turn, starting with the one that worked last.

        Once the URL has worked, it is right, so any failure is one to wait out.
        """
        failures: list[Exception] = []
        dsns = tuple(self._dsns)
        for dsn in dsns:
            try:
                async with asyncio.timeout(self._timeout):
                    connection = await self._open(dsn)
            except Exception as error:
                unfit = isinstance(error, StoreError) and not faults.is_transient(error)
                if unfit and not self._has_connected:
                    raise
                failures.append(error)
            else:
                self._dsns.sort(key=lambda each: each != dsn)
                self._has_connected = True
                return connection
        causes = "; ".join(
            f"at {address(dsn)}: {faults.describe(failure)}"
            for dsn, failure in zip(dsns, failures, strict=True)
        )
        absent = any(isinstance(each, asyncpg.InvalidCatalogNameError) for each in failures)
        remedy = "make it with `createdb`, or check --store" if absent else "check --store"
        message = f"cannot connect to PostgreSQL {causes}"
        if not self._has_connected:
            message = f"{message}; {remedy}"
            if not any(map(_may_pass, failures)):
                raise StoreError(message) from failures[-1]
        raise faults.Unreachable(message, why=faults.summarise(failures[0])) from failures[-1]

    async def _open(self, dsn: str) -> Connection:
        pooled = self.pooled
        connection = await asyncpg.connect(
            dsn,
            ssl=postgres_tls.system_context(dict(parse_qsl(dsn.partition("?")[2]))),
            timeout=self._timeout,
            command_timeout=ANSWER_SECONDS,
            statement_cache_size=0 if pooled else 256,
        )
        try:
            # A pooler makes up the process id that it announces.
            if pooled or await holds(
                connection, f"pg_backend_pid() = {connection.get_server_pid()}"
            ):
                await self._prepare(connection, pooled)
                return connection
        except BaseException:
            connection.terminate()
            raise
        connection.terminate()
        self.pooled = True
        return await self._open(dsn)

    async def _prepare(self, connection: Connection, pooled: bool) -> None:
        check_server(connection)
        writable = "current_setting('transaction_read_only') = 'off'"
        if len(self._dsns) > 1 and not await holds(connection, writable):
            raise faults.Unreachable("the server is read-only")
        # Hot statements run outside BEGIN, and must see what was committed while they waited.
        if not pooled:
            await connection.execute("SET default_transaction_isolation = 'read committed'")
            return
        if not await holds(connection, "current_setting('transaction_isolation') ^@ 'read'"):
            raise StoreError(
                "behind a pooler, the default isolation must be READ COMMITTED; connect directly, "
                "or run ALTER ROLE name SET default_transaction_isolation = 'read committed'"
            )
        async with connection.transaction():
            await connection.fetch(_ARRAYS)


def check_server(connection: Connection) -> None:
    if (major := connection.get_server_version().major) < _OLDEST:
        raise StoreError(f"the server is PostgreSQL {major}; Wakeline needs {_OLDEST} or later")
    if (encoding := connection.get_settings().server_encoding) != "UTF8":
        raise StoreError(
            f"the database's encoding is {encoding}, but Wakeline needs UTF8; make one with "
            "CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
        )


async def count_rows(connection: Connection, query: str) -> int:
    """Takes one message and prepares nothing, so it is safe on any connection, pooled or not."""
    status: str = await connection.execute(query)
    return int(status.split()[-1])


async def holds(connection: Connection, condition: str) -> bool:
    return await count_rows(connection, f"SELECT WHERE {condition}") == 1


def _may_pass(failure: Exception) -> bool:
    # Any failure of the socket counts: a stopped server's socket file is missing, for one.
    away = isinstance(failure, OSError) and not isinstance(failure, ssl.SSLError)
    refusing = isinstance(failure, asyncpg.TargetServerAttributeNotMatched | asyncpg.DiskFullError)
    return away or refusing or faults.is_transient(failure)
