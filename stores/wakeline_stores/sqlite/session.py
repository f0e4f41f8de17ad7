"""Runs the shared SQL on a SQLite connection."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, Protocol

from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Row
from wakeline_stores.sql.schema import Schema

# Arrays travel as JSON. There is one writer, so there is nothing to lock.
_SPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"::\w+(\[\])?", ""),
    (r"unnest\(\$1,[^)]*\)\s+AS new \(([^)]*)\)", lambda match: _one_row(match[1])),
    (r"\bunnest\(", "json_each("),
    (r"= ANY\((\$\d+)\)", r"IN (SELECT value FROM json_each(\1))"),
    (r"= ANY\(ARRAY\(", "IN (SELECT * FROM ("),
    (r"(?m)^(\s*)JOIN ", r"\1CROSS JOIN "),
    (r"\bctid\b", "rowid"),
    (r"\bgreatest\(", "max("),
    (r"\bstrpos\(", "instr("),
    (r"^SELECT FROM .* FOR UPDATE$", ""),
    (r" FOR UPDATE( SKIP LOCKED)?", ""),
    (r"\$(\d+)", r"?\1"),
]


def _one_row(columns: str) -> str:
    named = (f"${n} AS {column.strip()}" for n, column in enumerate(columns.split(","), 1))
    return f"(SELECT {', '.join(named)}) AS new"


class Connection(Protocol):
    """The part of aiosqlite's connection that the store uses."""

    async def execute_fetchall(self, sql: str, parameters: Iterable[Any]) -> Iterable[Any]: ...

    async def executemany(self, sql: str, parameters: Iterable[Iterable[Any]]) -> object: ...

    async def executescript(self, sql_script: str) -> object: ...

    async def rollback(self) -> None: ...

    async def close(self) -> None: ...


@lru_cache(maxsize=1024)
def _translate(sql: str, schema: Schema) -> str:
    for postgres, sqlite in _SPELLINGS:
        sql = re.sub(postgres, sqlite, sql)
    return schema.render(sql)


class SqliteSession:
    def __init__(self, connection: Connection, schema: Schema) -> None:
        self.connection = connection
        self.schema = schema

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        if not (sql := _translate(sql, self.schema)):
            return []
        values = [pack(arg) if isinstance(arg, list) else arg for arg in args]
        return list(await self.connection.execute_fetchall(sql, values))

    async def execute(self, sql: str, *args: object) -> None:
        await self.fetch(sql, *args)

    async def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            await self.connection.executemany(_translate(sql, self.schema), rows)
