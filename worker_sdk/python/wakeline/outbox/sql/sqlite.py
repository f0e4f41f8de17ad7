"""The outbox on SQLite."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Any, Final, TypeVar

import aiosqlite
from watchfiles import awatch

from wakeline.outbox.sql.database import Database
from wakeline_database import sqlite
from wakeline_database.tasks import finish, uninterrupted

T = TypeVar("T")

logging.getLogger("watchfiles.main").setLevel(logging.WARNING)  # It logs each change.

# A commit shows only once its write is synced. These also space the looks at a busy file.
_SYNC_PAUSES = (0, 0.006, 0.02)
# watchfiles looks for events this often. Its defaults would wait 50 to 1,600 ms.
_STEP_MS = 5
# It notices that it was cancelled only this often. Its default would hold a stop up for 5 s.
_STOP_MS = 100


class SqliteConnection:
    dialect: Final = "sqlite"
    is_transient = staticmethod(sqlite.is_transient)

    def __init__(self, url: str) -> None:
        self._path = sqlite.parse(url)
        self.endpoint = str(self._path)
        self._connection: aiosqlite.Connection | None = None
        self._turn = asyncio.Lock()

    async def lend(self, work: Callable[[Any], Awaitable[T]], *, writing: bool) -> T:
        async def run() -> T:
            async with self._turn:
                try:
                    self._connection = self._connection or await sqlite.connect(self._path)
                    return await work(self._connection)
                except BaseException:
                    await self._drop()
                    raise

        return await uninterrupted(run())

    async def close(self) -> None:
        """Finishes even if cancelled: the connection's thread would keep the process alive."""

        async def drop() -> None:
            async with self._turn:
                await self._drop()

        await finish(drop())

    async def _drop(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()


class SqliteDatabase(Database):
    def _connection_to(self, url: str) -> SqliteConnection:
        return SqliteConnection(url)

    async def watch(self, wake: Callable[[], None]) -> None:
        """SQLite tells no other process of a commit, but each one writes to a file."""
        [(file,)] = await self.read("SELECT file FROM pragma_database_list WHERE name = 'main'")
        [(mode,)] = await self.read("PRAGMA journal_mode")
        written = f"{file}-wal" if mode == "wal" else file
        changes = awatch(
            written, step=_STEP_MS, debounce=_STEP_MS, rust_timeout=_STOP_MS, watch_filter=None
        )
        async with aclosing(changes):
            while True:
                for pause in _SYNC_PAUSES:
                    await asyncio.sleep(pause)
                    wake()
                await anext(changes)

    def _begin(self, durable: bool) -> str:
        return "BEGIN IMMEDIATE"

    async def _fetch(self, db: Any, sql: str, args: Sequence[object]) -> Sequence[Any]:
        # To SQLite, `$1` is the parameter named "1". A list travels as JSON.
        values = (json.dumps(arg) if isinstance(arg, list) else arg for arg in args)
        named = {str(number): value for number, value in enumerate(values, 1)}
        return list(await db.execute_fetchall(sql, named))

    async def _read_version(self, db: Any) -> int | None:
        return await sqlite.read_version(db, self.schema)

    async def _upgrade(self, db: Any) -> None:
        await sqlite.upgrade(db, self.schema)
