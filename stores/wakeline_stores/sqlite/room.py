"""Transactions that leave a way out of a full disk.

A deletion needs space before it frees any: for its own pages in the write-ahead log, and for the
database to take in the pages that are only in the log so far. So a reserve holds that much back,
together with the log's own file, which is used again and again.

New jobs are refused unless it is whole. Running and cancelling jobs may use up half, since only a
job that has ended can be deleted, and deletions may use all. It is lent in small steps, because
whatever filled the disk may take what is let go.
"""

import asyncio
import sqlite3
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
_PLENTY = 16 * _MOST
# Never lent to the log: for a start's index of the log, and the few pages that a deletion adds.
_KEPT = 128 * 1024

_EXTENT = """
    SELECT page_count * page_size, freelist_count * page_size, (SELECT max(seq) FROM wl.jobs)
    FROM pragma_page_count(), pragma_freelist_count(), pragma_page_size()
"""


class _Extent(NamedTuple):
    size: int
    unused: int
    newest_job: int


class _Short(Exception):
    """The transaction would leave too little in reserve."""


class Room:
    """Its methods take the writing connection, outside any transaction."""

    def __init__(self, database: Path) -> None:
        self.reserve = Reserve(database)
        self._committed: _Extent | None = None
        self._awaited = 0
        """After a refusal, the room at which new jobs are taken again."""

    async def transact(self, db: SqliteSession, work: Work[T], *, frees: bool) -> T:
        try:
            try:
                if not self._awaited and self.reserve.free() > _PLENTY:
                    return await self._commit_unmeasured(db, work)
                return await self._commit(db, work, frees)
            except sqlite3.OperationalError as error:
                await _roll_back_if_full(db, error)
            return await self._commit_on_loan(db, work, frees)
        except (_Short, sqlite3.OperationalError) as error:
            await _roll_back_if_full(db, error)
            self._committed = None  # An application may have added to the file.
            self._awaited = min(max(0, await self._room(db)) + _LEAST, _MOST)
            raise StoreFull(FULL) from error

    async def is_enough(self, db: SqliteSession) -> bool:
        if enough := await self._room(db) >= (self._awaited or _LEAST):
            self._awaited = 0
        return enough

    async def top_up(self) -> None:
        """Make the reserve whole, as far as the disk allows."""
        log = self.reserve.log_size()
        size = self._committed.size if self._committed else self.reserve.database_size() + log
        await self._fill(self._wanted(size, 1, log))

    async def _commit_unmeasured(self, db: SqliteSession, work: Work[T]) -> T:
        """Measuring costs a query, and far from a full disk the sizes of the files are enough."""
        self._committed = None
        await self.top_up()
        return await db.transact(work)

    async def _commit(
        self, db: SqliteSession, work: Work[T], frees: bool, log: int | None = None
    ) -> T:
        """`log` is the size of the log, with what has been lent to it."""
        if not (before := self._committed):
            before = self._committed = await _extent(db)
            if log is None:
                await self.top_up()
        await db.execute("BEGIN IMMEDIATE")
        result = await work(db)
        after = await _extent(db)
        adds_jobs = after.newest_job > before.newest_job
        if adds_jobs and self._awaited and not await self.is_enough(db):
            raise StoreFull(FULL)
        if adds_jobs or (after.size > before.size and not frees):
            log = self.reserve.log_size() if log is None else log
            wanted = self._wanted(after.size, 1 if adds_jobs else 0.5, log)
            # The database never gives space back, so its unused pages stand in for what was lent.
            if await self._fill(wanted) + after.unused < wanted:
                raise _Short
        await db.execute("COMMIT")
        self._committed = after
        return result

    async def _commit_on_loan(self, db: SqliteSession, work: Work[T], frees: bool) -> T:
        size, reserve = (await _extent(db)).size, self.reserve
        [(erasing,)] = await db.fetch("PRAGMA secure_delete")
        log, step = reserve.log_size(), _LEAST
        # Some builds overwrite each page that they free, which takes as much space again.
        await db.execute("PRAGMA secure_delete = fast")
        try:
            reserve.release(self._only_in_the_log(size))
            await db.execute("PRAGMA wal_checkpoint(RESTART)")
            while True:
                try:
                    return await self._commit(db, work, frees, log)
                except sqlite3.OperationalError as error:
                    await _roll_back_if_full(db, error)
                kept = self._wanted(size, 0 if frees else 0.5, reserve.log_size())
                if (loan := min(step, reserve.size() - kept)) <= 0:
                    raise _Short
                reserve.release(loan)
                log, step = log + loan, 2 * step
        finally:
            await db.connection.rollback()
            await self.top_up()
            await db.execute(f"PRAGMA secure_delete = {('off', 'on', 'fast')[erasing]}")

    async def _fill(self, size: int) -> int:
        if self.reserve.size() < size:
            # A little more, so that few commits come here.
            await asyncio.to_thread(self.reserve.fill, size + _KEPT)
        return self.reserve.size()

    def _wanted(self, size: int, share: float, log: int) -> int:
        """What the reserve must hold, to leave this share of the room that deletions may need."""
        for_the_log = int(share * min(max(size, _LEAST), _MOST))
        return self._only_in_the_log(size) + max(0, for_the_log - log) + _KEPT

    def _only_in_the_log(self, size: int) -> int:
        return max(0, size - self.reserve.database_size())

    async def _room(self, db: SqliteSession) -> int:
        """About how many bytes of new jobs would fit."""
        pragmas = ("page_size", "page_count", "freelist_count", "max_page_count")
        page, pages, free, most = [(await db.fetch(f"PRAGMA {each}"))[0][0] for each in pragmas]
        wanted = self._wanted(pages * page, 1, self.reserve.log_size())
        spare = self.reserve.free() + self.reserve.size() - wanted
        # A new page takes space in the log, in the database and in the reserve.
        return int(free * page + min(spare, spare // 3, (most - pages) * page))


async def _extent(db: SqliteSession) -> _Extent:
    [(size, unused, newest_job)] = await db.fetch(_EXTENT)
    return _Extent(size, unused, newest_job or 0)


async def _roll_back_if_full(db: SqliteSession, error: Exception) -> None:
    if not (isinstance(error, _Short) or is_full(error)):
        raise error
    await db.connection.rollback()
