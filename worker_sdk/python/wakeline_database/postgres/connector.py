"""Opens connections: picks the host, notices a pooler, and tells an outage from a wrong URL."""

import asyncio
import ssl
from typing import Any

import asyncpg

from wakeline_database.errors import StoreError, StoreUnreachable
from wakeline_database.postgres import faults, tls
from wakeline_database.postgres.url import Location, address, options_of

Connection = Any
"""An asyncpg connection, or a pool's proxy for one."""

ANSWER_SECONDS = 10.0
"""A connection that leaves a statement unanswered for this long is taken for dead."""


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
        remedy = "make it with `createdb`, or check the URL" if absent else "check the URL"
        message = f"cannot connect to PostgreSQL {causes}"
        if not self._has_connected:
            message = f"{message}; {remedy}"
            if not any(map(_may_pass, dsns, failures)):
                raise StoreError(message) from failures[-1]
        raise StoreUnreachable(message, why=faults.summarise(failures[0])) from failures[-1]

    async def _open(self, dsn: str) -> Connection:
        pooled = self.pooled
        connection = await asyncpg.connect(
            dsn,
            ssl=tls.system_context(options_of(dsn)),
            timeout=self._timeout,
            command_timeout=ANSWER_SECONDS,
            statement_cache_size=0 if pooled else 256,
        )
        try:
            if pooled or await is_direct(connection):
                await self._prepare(connection, pooled)
                return connection
        except BaseException:
            connection.terminate()
            raise
        connection.terminate()
        self.pooled = True
        return await self._open(dsn)

    async def _prepare(self, connection: Connection, pooled: bool) -> None:
        """Refuses a server that will not do. A subclass may ask for more."""
        writable = "current_setting('transaction_read_only') = 'off'"
        if len(self._dsns) > 1 and not await holds(connection, writable):
            raise StoreUnreachable("the server is read-only")


async def count_rows(connection: Connection, query: str) -> int:
    """Takes one message and prepares nothing, so it is safe on any connection, pooled or not."""
    status: str = await connection.execute(query)
    return int(status.split()[-1])


async def holds(connection: Connection, condition: str) -> bool:
    return await count_rows(connection, f"SELECT WHERE {condition}") == 1


async def is_direct(connection: Connection) -> bool:
    """A pooler makes up the process id that it announces."""
    return await holds(connection, f"pg_backend_pid() = {connection.get_server_pid()}")


def _may_pass(dsn: str, failure: Exception) -> bool:
    from_file = isinstance(failure, FileNotFoundError | PermissionError | IsADirectoryError)
    if from_file and tls.lacks_a_file(options_of(dsn)):
        return False
    if isinstance(failure, asyncpg.InvalidAuthorizationSpecificationError):
        return False  # Credentials that have never worked.
    # Any failure of the socket counts: a stopped server's socket file is missing, for one.
    away = isinstance(failure, OSError) and not isinstance(failure, ssl.SSLError)
    refusing = isinstance(failure, asyncpg.TargetServerAttributeNotMatched | asyncpg.DiskFullError)
    return away or refusing or faults.is_transient(failure)
