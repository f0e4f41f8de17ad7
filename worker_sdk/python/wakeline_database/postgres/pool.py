"""Lends connections, and keeps callers' cancellations and dead connections away from each other.

asyncpg's own pool waits for a silent connection to close, and would try each of its connections in
turn after a failover, at a whole timeout each.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from wakeline_database.postgres import faults
from wakeline_database.postgres.connector import Connection, Connector

T = TypeVar("T")


class Pool:
    def __init__(self, connector: Connector, size: int) -> None:
        self._connector = connector
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._running: set[asyncio.Task[Any]] = set()

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """Once it has a slot, the work runs to its end even if its caller is cancelled."""
        await self._slots.acquire()
        task = asyncio.create_task(self._lend(work))
        self._running.add(task)
        task.add_done_callback(self._finished)
        return await asyncio.shield(task)

    async def close(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)
        self._drop_idle()

    async def _lend(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        connection = self._take_idle() or await self._connector.connect()
        reusable = False
        try:
            result = await work(connection)
            reusable = True
            return result
        except Exception as fault:
            if faults.spares_connection(fault):
                with suppress(Exception):
                    if connection.is_in_transaction():
                        await connection.execute("ROLLBACK")
                    reusable = True
            if not reusable and faults.is_transient(fault):
                self._drop_idle()  # What befell one has most likely befallen all.
            raise
        finally:
            if reusable:
                self._idle.append(connection)
            else:
                connection.terminate()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.remove(task)
        self._slots.release()
        if not task.cancelled():
            task.exception()  # Its caller may have left.

    def _take_idle(self) -> Connection | None:
        while self._idle:
            if not (connection := self._idle.pop()).is_closed():
                return connection
        return None

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()
