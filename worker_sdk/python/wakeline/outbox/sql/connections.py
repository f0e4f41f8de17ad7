"""The connection through which an outbox is read and relayed."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable
from urllib.parse import parse_qsl, urlencode

from wakeline import postgres_tls
from wakeline.errors import WakelineError
from wakeline.outbox.sql.dialects import Dialect

T = TypeVar("T")


class Lender(Protocol):
    """Lends asyncpg or aiosqlite connections. A broker's store is one."""

    @property
    def dialect(self) -> Dialect: ...

    async def lend(self, work: Callable[[Any], Awaitable[T]], *, writing: bool) -> T:
        """Runs the work to its end, even if cancelled, and rolls back what it leaves open."""
        ...

    def is_transient(self, fault: Exception) -> bool: ...


@runtime_checkable
class Connector(Protocol):
    """A lender on PostgreSQL that can also open a connection to listen on."""

    async def connect(self) -> Any:
        """A new connection, which the caller closes."""
        ...


class OwnConnection:
    """One connection to a URL, opened on first use and again after any fault."""

    def __init__(self, url: str) -> None:
        found = re.fullmatch(r"(sqlite|postgres)(?:ql)?(?:\+\w+)?://(.*)", url.strip())
        if not found or (found[1] == "sqlite" and not re.fullmatch(r"/[^?:][^?]*", found[2])):
            raise WakelineError(
                "the outbox's URL is malformed; write sqlite:///relative.db, "
                "sqlite:////absolute.db or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
            )
        self.dialect: Dialect = "sqlite" if found[1] == "sqlite" else "postgres"
        self._place: str = found[2]
        self._address: str = self._place.partition("?")[0]
        self._options = dict(parse_qsl(self._place.partition("?")[2]))
        try:
            postgres_tls.settle(self._options)
        except ValueError as error:
            raise WakelineError(f"the outbox's URL {error}") from None
        self._has_connected = False
        self._connection: Any = None
        self._turn = asyncio.Lock()

    @property
    def endpoint(self) -> str:
        if self.dialect == "sqlite":
            return self._place[1:]
        place = self._place.partition("?")[0]
        # An @ after the ? may end a password that should have been percent-encoded.
        return "PostgreSQL" if "@" in self._place[len(place) :] else place.rpartition("@")[2]

    async def lend(self, work: Callable[[Any], Awaitable[T]], *, writing: bool) -> T:
        async def run() -> T:
            async with self._turn:
                try:
                    self._connection = self._connection or await self.connect()
                    return await work(self._connection)
                except BaseException:
                    await self._drop()
                    raise

        task = asyncio.create_task(run())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    def is_transient(self, fault: Exception) -> bool:
        if self.dialect == "sqlite":
            return getattr(fault, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        import asyncpg

        code = getattr(fault, "sqlstate", None) or ""
        # Supavisor calls all its troubles XX000. PostgreSQL's own names a source file.
        pooler = code == "XX000" and not getattr(fault, "server_source_filename", None)
        away = pooler or code.startswith(("08", "53300", "57"))
        # asyncpg raises InternalClientError if the server's farewell came just before the query.
        ended = OSError | asyncpg.InterfaceError | asyncpg.InternalClientError
        return away or isinstance(fault, ended)

    async def close(self) -> None:
        """Finishes even if cancelled: SQLite's thread would keep the process alive."""

        async def drop() -> None:
            async with self._turn:
                await self._drop()

        closing = asyncio.create_task(drop())
        try:
            await asyncio.shield(closing)
        finally:
            await asyncio.wait([closing])

    async def connect(self) -> Any:
        if self.dialect == "sqlite":
            import sqlite3

            import aiosqlite

            # If aiosqlite itself fails to open a file, it does not wait for its thread to end.
            opened = sqlite3.connect(
                Path(self.endpoint), isolation_level=None, timeout=5, check_same_thread=False
            )
            return await aiosqlite.Connection(lambda: opened, iter_chunk_size=64)
        import asyncpg

        try:
            connection = await asyncpg.connect(
                f"postgresql://{self._address}?{urlencode(self._options)}",
                ssl=postgres_tls.system_context(self._options),
                timeout=5,
                command_timeout=10,
                statement_cache_size=0,  # Without named statements, it works behind PgBouncer too.
            )
        except Exception as error:
            if self._has_connected and not self.is_transient(error):
                # The URL has worked, so it is right, and the failure is one to wait out.
                raise ConnectionError(f"cannot connect: {error}") from error
            raise
        self._has_connected = True
        return connection

    async def _drop(self) -> None:
        connection, self._connection = self._connection, None
        if connection and self.dialect == "sqlite":
            await connection.close()
        elif connection:
            connection.terminate()
