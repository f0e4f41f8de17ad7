"""The outbox on SQLite."""

import asyncio
import ctypes
import json
import logging
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Final, TypeVar

import aiosqlite

from wakeline.outbox.sql.database import Database
from wakeline_database import sqlite
from wakeline_database.tasks import finish, uninterrupted

T = TypeVar("T")

log = logging.getLogger("wakeline.outbox")

# A commit shows only once its write is synced. These also space the looks at a busy file.
_SYNC_PAUSES = (0.002, 0.006, 0.02)
_IN_MODIFY = 2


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
        if sys.platform == "linux":
            await _watch_log(self, wake)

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


async def _watch_log(database: Database, wake: Callable[[], None]) -> None:
    """SQLite tells no other process of a commit, but Linux tells of each write to its log.

    watchfiles looks for events on a timer, so it wakes the relay later and costs more while idle.
    """
    [(file,)] = await database.read("SELECT file FROM pragma_database_list WHERE name = 'main'")
    libc, loop, written = ctypes.CDLL(None), asyncio.get_running_loop(), asyncio.Event()
    if (events := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
        log.info("polling the outbox, since no inotify instance is left")
        return
    try:
        if libc.inotify_add_watch(events, os.fsencode(f"{file}-wal"), _IN_MODIFY) < 0:
            log.info("polling the outbox, since its write-ahead log cannot be watched")
            return
        while True:
            for pause in _SYNC_PAUSES:
                await asyncio.sleep(pause)
                wake()
            written.clear()
            loop.add_reader(events, written.set)
            await written.wait()
            loop.remove_reader(events)
            os.read(events, 4096)
    finally:
        loop.remove_reader(events)
        os.close(events)
