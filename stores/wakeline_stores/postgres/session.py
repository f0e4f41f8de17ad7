"""Runs the shared SQL on a PostgreSQL connection."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from wakeline_database.postgres.connector import Connection
from wakeline_stores.postgres.dialect import translate
from wakeline_stores.sql.database import Row, Work
from wakeline_stores.sql.schema import Schema

T = TypeVar("T")

_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = '8s';
    SELECT wl.set_up({version})
"""
# The advisory lock that wl.set_up() shares tells brokers' transactions from everyone else's.
_EVICT = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - interval '3 seconds'
      AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
                  AND classid = hashtext('wakeline')::oid AND objid = hashtext('{schema}')::oid)
"""


class PostgresSession:
    def __init__(self, connection: Connection, schema: Schema) -> None:
        self._connection = connection
        self._schema = schema

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        rows: list[Row] = await self._connection.fetch(translate(sql, self._schema), *args)
        return rows

    async def execute(self, sql: str, *args: object) -> None:
        await self._connection.execute(translate(sql, self._schema), *args)

    async def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        if not (rows := list(rows)):
            return
        if "unnest(" in sql:
            await self.execute(sql, *zip(*rows, strict=True))
        else:
            await self._connection.executemany(translate(sql, self._schema), rows)

    async def transact(self, work: Work[T]) -> T:
        """After a failure, the pool rolls back."""
        await self.execute(_BEGIN)
        result = await work(self)
        await self.execute("COMMIT")
        return result

    async def evict_frozen(self) -> bool:
        """End the transactions of brokers that froze in mid-statement, and say if there were any.

        PostgreSQL's timeouts end a transaction that is idle, but not one that waits for the rest
        of a statement, or for its answer to be read.
        """
        return bool(await self.fetch(_EVICT))
