"""Transactions on SQLite, wherever the database is."""

import asyncio
import sqlite3
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from typing import TypeVar

from wakeline_broker.contract import HintChannel, HintListener, HistoryPolicy, StoreError, StoreFull
from wakeline_database import sqlite
from wakeline_database.tasks import uninterrupted
from wakeline_stores.sql.database import Work
from wakeline_stores.sql.schema import Schema, check_name
from wakeline_stores.sql.store import SqlStore
from wakeline_stores.sqlite.hints import LocalChannel
from wakeline_stores.sqlite.session import Connection, SqliteSession

T = TypeVar("T")

_OLDEST = (3, 35)  # The first with RETURNING.
FULL = "the store's disk is full; free some space, or delete jobs that have ended"


class BaseSqliteStore(SqlStore):
    """Has one writing connection, used by one transaction at a time."""

    def __init__(self, schema: str, history_policy: HistoryPolicy, auto_migrate: bool) -> None:
        super().__init__(store_schema(schema), history_policy, auto_migrate)
        self._writer: SqliteSession | None = None
        self._writing = asyncio.Lock()
        self._channels: list[LocalChannel] = []

    @abstractmethod
    async def _connect_writer(self) -> Connection: ...

    async def migrate(self) -> None:
        if self.schema.scripts(after=await self._version()):
            await self._with_writer(lambda db: sqlite.upgrade(db.connection, self.schema))
        self.schema.check(await self._version())

    async def close(self) -> None:
        async with self._writing:
            writer, self._writer = self._writer, None
            if writer:
                await writer.connection.close()

    def is_transient(self, fault: Exception) -> bool:
        return sqlite.is_transient(fault)

    async def open_hints(self, listener: HintListener) -> HintChannel:
        return LocalChannel(self._channels, listener)

    async def write(self, work: Work[T]) -> T:
        await self._verify_once()
        return await self._with_writer(lambda db: db.transact(work))

    async def _with_writer(self, work: Callable[[SqliteSession], Awaitable[T]]) -> T:
        async def run() -> T:
            async with self._writing:
                try:
                    if self._writer is None:
                        connection = await self._connect_writer()
                        self._writer = SqliteSession(connection, self.schema, self.history_policy)
                    self._writer.history_policy = self.history_policy
                    return await work(self._writer)
                except BaseException as error:
                    if self._writer:
                        await self._writer.connection.rollback()
                    if is_full(error):
                        raise StoreFull(FULL) from error
                    raise

        return await uninterrupted(run())


def store_schema(name: str) -> Schema:
    if sqlite3.sqlite_version_info < _OLDEST:
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, but Wakeline needs 3.35 or "
            "later; use a newer Python build, or PostgreSQL"
        )
    check_name(name, 64, reserved="sqlite_")
    return Schema("sqlite", name)


async def read_version(db: SqliteSession) -> int | None:
    return await sqlite.read_version(db.connection, db.schema)


def is_full(error: BaseException) -> bool:
    # The second is how a full disk shows when it is the write-ahead log's index that must grow.
    codes = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return getattr(error, "sqlite_errorcode", 0) in codes
