"""Runs the shared SQL on a PostgreSQL connection."""

import re
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import TypeVar

from wakeline_broker.contract import HistoryPolicy, PositionFloor
from wakeline_database.postgres.connector import Connection
from wakeline_stores.postgres.dialect import PostgresDialect
from wakeline_stores.postgres.statements import claim, enqueue, entries, leases
from wakeline_stores.sql.database import Row, Session, Work, as_sent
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


class PostgresSession(Session):
    sql = PostgresDialect()

    insert_jobs = enqueue.insert_jobs
    claim = claim.claim
    renew = leases.renew
    succeed = leases.succeed
    write_entries = entries.write_entries

    def __init__(
        self, connection: Connection, schema: Schema, history_policy: HistoryPolicy
    ) -> None:
        self._connection = connection
        self._schema = schema
        self.history_policy = history_policy
        self._gathering = False
        self._batches: list[tuple[str, list[Sequence[object]]]] = []

    async def fetch(self, statement: str, *args: object) -> Sequence[Row]:
        if self._batches:
            await self._send_batches()
        rows: list[Row] = await self._connection.fetch(as_sent(statement, self._schema), *args)
        return rows

    async def execute(self, statement: str, *args: object) -> None:
        if self._batches:
            await self._send_batches()
        await self._connection.execute(as_sent(statement, self._schema), *args)

    async def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            await self._send_batches()
            await self._connection.executemany(as_sent(statement, self._schema), rows)

    async def execute_batch(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        if columns := list(zip(*rows, strict=True)):
            self._batches.append((statement, [*columns]))
            if not self._gathering:
                await self._send_batches()

    @asynccontextmanager
    async def together(self) -> AsyncIterator[None]:
        self._gathering = True
        try:
            yield
        finally:
            self._gathering = False
        await self._send_batches()

    async def _send_batches(self) -> None:
        batches, self._batches = self._batches, []
        if batches:
            statement = _as_one(*((text, len(columns)) for text, columns in batches))
            await self.execute(statement, *(each for _, columns in batches for each in columns))

    async def lock(self, names: Collection[str]) -> None:
        if names:
            await self.execute("SELECT wl.take_locks($1)", list(names))

    async def lock_graph(self) -> None:
        await self.execute("SELECT pg_advisory_xact_lock(hashtext('wakeline locks {schema}'), -1)")

    async def lock_rows(self, table: str, seqs: list[int]) -> None:
        if seqs:
            lock = f"SELECT FROM wl.{table} WHERE seq = ANY($1) ORDER BY seq FOR UPDATE"
            await self.execute(lock, seqs)

    async def draw_seqs(self, count: int) -> list[int]:
        query = "SELECT nextval('wl.jobs_seq_seq') FROM generate_series(1, $1::int)"
        return [seq for (seq,) in await self.fetch(query, count)]

    async def number_feed(self, floor: PositionFloor) -> tuple[int, int]:
        [row] = await self.fetch("SELECT * FROM wl.number_feed($1, $2, {version})", *floor)
        return row["before"], row["head"]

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


@lru_cache(maxsize=1024)
def _as_one(*statements: tuple[str, int]) -> str:
    """Joins statements, each given with its number of parameters, and numbers those on."""
    parts, used = [], 0
    for text, parameters in statements:
        pieces = re.split(r"(?<=\$)(\d+)", text)
        pieces[1::2] = [str(int(number) + used) for number in pieces[1::2]]
        parts.append("".join(pieces))
        used += parameters
    *earlier, last = parts
    named = ",\n".join(f"part{number} AS ({part})" for number, part in enumerate(earlier))
    return f"WITH {named}\n{last}" if earlier else last
