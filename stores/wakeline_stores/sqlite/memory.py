"""The SQLite store in memory and without a thread, for tests and simulations."""

import sqlite3
from collections.abc import Iterable
from typing import Any, TypeVar

from wakeline_broker.contract import DEFAULT_SCHEMA, HistoryPolicy
from wakeline_stores.sql.database import Work
from wakeline_stores.sqlite.session import Connection
from wakeline_stores.sqlite.store import BaseSqliteStore, read_version

T = TypeVar("T")


class InlineConnection:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def execute_fetchall(self, sql: str, parameters: Any) -> Iterable[Any]:
        cursor = self._connection.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(sql, parameters).fetchall()

    async def executemany(self, sql: str, parameters: Iterable[Any]) -> object:
        return self._connection.executemany(sql, parameters)

    async def executescript(self, sql_script: str) -> object:
        return self._connection.executescript(sql_script)

    async def rollback(self) -> None:
        self._connection.rollback()

    async def close(self) -> None:
        self._connection.close()


class MemoryStore(BaseSqliteStore):
    """`memory://`. It starts empty, so it always migrates, and it forgets everything on close."""

    def __init__(
        self,
        url: str = "memory://",
        *,
        schema: str = DEFAULT_SCHEMA,
        history_policy: HistoryPolicy = HistoryPolicy.FAILURE_DETAIL,
        auto_migrate: bool = True,
    ) -> None:
        super().__init__(schema, history_policy, auto_migrate=True)

    async def _connect_writer(self) -> Connection:
        return InlineConnection(sqlite3.connect(":memory:", isolation_level=None))

    async def _version(self) -> int | None:
        return await self._with_writer(read_version)

    async def read(self, work: Work[T]) -> T:
        await self._verify_once()
        return await self._with_writer(work)
