"""Runs the shared SQL on a SQLite connection."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from wakeline_broker.contract import HistoryPolicy
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Row, Session, Work, as_sent
from wakeline_stores.sql.schema import Schema
from wakeline_stores.sqlite.dialect import SqliteDialect
from wakeline_stores.sqlite.statements import claim, enqueue, entries, feed, leases

T = TypeVar("T")

# To SQLite, $1 is a parameter with the name "1", and so is given in a dict.
_NAMES = [str(n) for n in range(1, 33)]


class Connection(Protocol):
    """The part of aiosqlite's connection that the store uses."""

    async def execute_fetchall(self, sql: str, parameters: Iterable[Any]) -> Iterable[Any]: ...

    async def executemany(self, sql: str, parameters: Iterable[Iterable[Any]]) -> object: ...

    async def executescript(self, sql_script: str) -> object: ...

    async def rollback(self) -> None: ...

    async def close(self) -> None: ...


class SqliteSession(Session):
    sql = SqliteDialect()

    insert_jobs = enqueue.insert_jobs
    claim = claim.claim
    renew = leases.renew
    succeed = leases.succeed
    write_entries = entries.write_entries
    number_feed = feed.number_feed

    def __init__(
        self,
        connection: Connection,
        schema: Schema,
        history_policy: HistoryPolicy = HistoryPolicy.FAILURE_DETAIL,
    ) -> None:
        self.connection = connection
        self.schema = schema
        self.history_policy = history_policy

    async def fetch(self, statement: str, *args: object) -> Sequence[Row]:
        statement = as_sent(statement, self.schema)
        return list(await self.connection.execute_fetchall(statement, _named(args)))

    async def execute(self, statement: str, *args: object) -> None:
        await self.connection.execute_fetchall(as_sent(statement, self.schema), _named(args))

    async def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        await self.execute_batch(statement, map(_named, rows))

    async def execute_batch(self, statement: str, rows: Iterable[Iterable[object]]) -> None:
        if rows := list(rows):
            await self.connection.executemany(as_sent(statement, self.schema), rows)

    async def lock(self, names: Collection[str]) -> None:
        """The transaction holds the whole database already."""

    async def lock_graph(self) -> None:
        """Likewise."""

    async def lock_rows(self, table: str, seqs: list[int]) -> None:
        """Likewise."""

    async def draw_seqs(self, count: int) -> list[int]:
        draw = """UPDATE sqlite_sequence SET seq = seq + $1 WHERE name = 'wl.jobs' COLLATE NOCASE
                  RETURNING seq"""
        [(last,)] = await self.fetch(draw, count)
        return list(range(last - count + 1, last + 1))

    async def transact(self, work: Work[T]) -> T:
        """After a failure, the caller rolls back."""
        await self.execute("BEGIN IMMEDIATE")
        result = await work(self)
        await self.execute("COMMIT")
        return result


def _named(values: Sequence[object]) -> dict[str, object]:
    named = {}
    for index, value in enumerate(values):
        named[_NAMES[index]] = pack(value) if isinstance(value, list) else value
    return named
