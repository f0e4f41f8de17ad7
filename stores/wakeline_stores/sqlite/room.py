"""Transactions that leave a way out of a full disk.

A deletion needs space before it frees any: for its own pages in the write-ahead log, and for the
database to take in the pages that are only in the log so far. So a reserve holds that much back.
New jobs are refused unless it is whole. Running and cancelling jobs may use up half of it, since
only a job that has ended can be deleted, and deletions may use all.
"""

import asyncio
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from wakeline_broker.contract import StoreFull
from wakeline_stores.sql.database import Work
from wakeline_stores.sqlite.reserve import Reserve
from wakeline_stores.sqlite.session import SqliteSession
from wakeline_stores.sqlite.store import FULL, is_full

T = TypeVar("T")

_LEAST = 256 * 1024
_MOST = 32 * 1024 * 1024

_EXTENT = """
    SELECT page_count * page_size, (SELECT max(seq) FROM wl.jobs)
    FROM pragma_page_count(), pragma_page_size()
"""


class _Extent(NamedTuple):
    size: int
    newest_job: int


class _Short(Exception):
    """The reserve is too small, perhaps only because the write-ahead log has its space."""


class Room:
    """Its methods take the writing connection, outside any transaction."""

    def __init__(self, database: Path) -> None:
        self.reserve = Reserve(database)
        self._committed: _Extent | None = None
        self._sized_for = 0
        """The database's size at the first write, or when the reserve was last drawn on."""
        self._awaited = 0
        """After a refusal, the room at which new jobs are taken again."""

    async def transact(self, db: SqliteSession, work: Work[T], *, frees: bool) -> T:
        if not self._sized_for:
            self._sized_for = (await _extent(db)).size
            await self.top_up()
        for attempt in (self._commit, self._commit_to_an_empty_log, self._commit_on_the_reserve):
            try:
                return await attempt(db, work, frees)
            except (_Short, sqlite3.OperationalError) as error:
                if not (isinstance(error, _Short) or is_full(error)):
                    raise
                await db.connection.rollback()
                self._committed = None
        self._awaited = min(await self._room(db) + _LEAST, _MOST)
        raise StoreFull(FULL)

    async def is_enough(self, db: SqliteSession) -> bool:
        if enough := await self._room(db) >= (self._awaited or _LEAST):
            self._awaited = 0
        return enough

    async def top_up(self) -> None:
        """Make the reserve whole, as far as the disk allows."""
        if self._sized_for:
            await asyncio.to_thread(self.reserve.fill, self._wanted(self._sized_for))

    async def _commit(self, db: SqliteSession, work: Work[T], frees: bool) -> T:
        await db.execute("BEGIN IMMEDIATE")
        before = self._committed = self._committed or await _extent(db)
        result = await work(db)
        after = await _extent(db)
        adds_jobs = after.newest_job > before.newest_job
        if adds_jobs and self._awaited and not await self.is_enough(db):
            raise StoreFull(FULL)
        if after.size > before.size and not frees:
            await self._hold_back(self._wanted(after.size, 1 if adds_jobs else 0.5))
        await db.execute("COMMIT")
        self._committed = after
        return result

    async def _commit_to_an_empty_log(self, db: SqliteSession, work: Work[T], frees: bool) -> T:
        """The log keeps its space, so this is all that most writes need on a full disk."""
        await db.execute("PRAGMA wal_checkpoint(RESTART)")
        return await self._commit(db, work, frees)

    async def _commit_on_the_reserve(self, db: SqliteSession, work: Work[T], frees: bool) -> T:
        self._sized_for = (await _extent(db)).size
        [(erasing,)] = await db.fetch("PRAGMA secure_delete")
        self.reserve.release()
        try:
            # Some builds overwrite each page that they free, which takes as much space again.
            await db.execute("PRAGMA secure_delete = fast")
            await db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return await self._commit(db, work, frees)
        except BaseException:
            await db.connection.rollback()
            with suppress(sqlite3.OperationalError):
                await db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            raise
        finally:
            await self.top_up()
            await db.execute(f"PRAGMA secure_delete = {('off', 'on', 'fast')[erasing]}")

    async def _hold_back(self, size: int) -> None:
        if self.reserve.size() < size:
            # A little more, so that few commits come here.
            await asyncio.to_thread(self.reserve.fill, size + _LEAST // 2)
            if self.reserve.size() < size:
                raise _Short

    def _wanted(self, size: int, share: float = 1) -> int:
        only_in_the_log = max(0, size - self.reserve.database_size())
        return only_in_the_log + int(share * min(max(size, _LEAST), _MOST))

    async def _room(self, db: SqliteSession) -> int:
        """About how many bytes of new jobs would fit."""
        pragmas = ("page_size", "page_count", "freelist_count", "max_page_count")
        page, pages, free, most = [(await db.fetch(f"PRAGMA {each}"))[0][0] for each in pragmas]
        spare = max(0, self.reserve.within_reach() - self._wanted(pages * page))
        # A new page takes space in the log, in the database and in the reserve.
        return int(free * page + min(spare // 3, (most - pages) * page))


async def _extent(db: SqliteSession) -> _Extent:
    [(size, newest_job)] = await db.fetch(_EXTENT)
    return _Extent(size, newest_job or 0)
