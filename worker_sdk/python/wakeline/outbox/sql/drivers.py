"""How each library inserts rows, and shows whether it has a transaction open.

No driver is imported here: an object can only be of a library that is loaded already.
"""

import sys
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from wakeline.errors import TransactionError
from wakeline.outbox.sql.checks import Queries, before_write
from wakeline.outbox.sql.schema import OutboxSchema
from wakeline_database.schema import Engine

Rows: TypeAlias = Sequence[tuple[object, ...]]

_COLUMNS = (
    *("id", "topic", "key", "type", "payload"),
    *("content_type", "encoding", "headers", "written_at"),
)
# SQLite's drivers open a transaction at the first write, unless they are in autocommit. They have
# several settings for that, and this write of nothing finds out what they add up to.
_PROBE = "DELETE FROM {}_outbox WHERE 0"
_BEGIN = "execute BEGIN first"
_NOT_AUTOCOMMIT = "use an isolation_level other than AUTOCOMMIT"


@dataclass(frozen=True)
class Driver:
    insert: Callable[[Any, str, Rows], Any]
    """A coroutine function if the library is for asyncio."""
    refuse_autocommit: Callable[[Any], None] = lambda _: None
    """As far as that shows without a statement. `insert` finds out the rest."""


def driver_of(transaction: object) -> Driver | None:
    for (module, name), driver in _DRIVERS.items():
        if isinstance(transaction, getattr(sys.modules.get(module), name, ())):
            return driver
    return None


def _sqlite3(connection: Any, schema: str, rows: Rows) -> None:
    def fetch(sql: str) -> Any:
        return _plain(connection.execute(sql)).fetchall()

    if not connection.in_transaction:
        connection.execute(_PROBE.format(schema))
    _require(connection.in_transaction, _BEGIN)
    _run(_checks("sqlite", schema, rows), fetch)
    connection.executemany(_statement("sqlite", schema, "?"), rows)


async def _aiosqlite(connection: Any, schema: str, rows: Rows) -> None:
    async def fetch(sql: str) -> Any:
        return await _plain(await connection.execute(sql)).fetchall()

    if not connection.in_transaction:
        await connection.execute(_PROBE.format(schema))
    _require(connection.in_transaction, _BEGIN)
    await _arun(_checks("sqlite", schema, rows), fetch)
    await connection.executemany(_statement("sqlite", schema, "?"), rows)


def _plain(cursor: Any) -> Any:
    """The application may have given its SQLite connection any row factory."""
    cursor.row_factory = None
    return cursor


def _require_sqlite(connection: Any) -> None:
    _require(_sqlite_has_transaction(connection), _BEGIN)


def _sqlite_has_transaction(connection: Any) -> bool:
    """Or will have, at the first write. Python 3.12 added `autocommit`."""
    begins = connection.isolation_level is not None and getattr(connection, "autocommit", 0) != 1
    return bool(connection.in_transaction or begins)


async def _asyncpg(connection: Any, schema: str, rows: Rows) -> None:
    address = connection._addr, connection._params.database  # It has no public way.
    await _arun(_checks("postgres", schema, rows, address), connection.fetch)
    await connection.executemany(_statement("postgres", schema, "${number}"), rows)


def _require_asyncpg(connection: Any) -> None:
    _require(connection.is_in_transaction(), "use `async with connection.transaction()`")


def _psycopg(connection: Any, schema: str, rows: Rows) -> None:
    psycopg = sys.modules["psycopg"]
    plain = psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row)
    with _unprepared(connection), plain as cursor:
        checks = _checks("postgres", schema, rows, _address(connection))
        _run(checks, lambda sql: cursor.execute(sql).fetchall())
        cursor.executemany(_statement("postgres", schema, "%s"), rows)


async def _apsycopg(connection: Any, schema: str, rows: Rows) -> None:
    async def fetch(sql: str) -> Any:
        return await (await cursor.execute(sql)).fetchall()

    psycopg = sys.modules["psycopg"]
    async with psycopg.AsyncCursor(connection, row_factory=psycopg.rows.tuple_row) as cursor:
        with _unprepared(connection):
            await _arun(_checks("postgres", schema, rows, _address(connection)), fetch)
            await cursor.executemany(_statement("postgres", schema, "%s"), rows)


@contextmanager
def _unprepared(connection: Any) -> Iterator[None]:
    """psycopg's executemany prepares even one row, and the name would collide behind a pooler."""
    threshold, connection.prepare_threshold = connection.prepare_threshold, None
    try:
        yield
    finally:
        connection.prepare_threshold = threshold


def _require_psycopg(connection: Any) -> None:
    idle = connection.info.transaction_status.name == "IDLE"
    _require(not (connection.autocommit and idle), "use `with connection.transaction()`")


def _django(connection: Any, schema: str, rows: Rows) -> None:
    def fetch(sql: str) -> Any:
        # On the driver's own cursor, so that a test's count of queries does not vary.
        with connection.wrap_database_errors:
            cursor.cursor.execute(sql)
            return cursor.cursor.fetchall()

    engine = _engine(connection.vendor)
    with connection.cursor() as cursor:
        address = _address(connection.connection) if engine == "postgres" else None
        _run(_checks(engine, schema, rows, address), fetch)
        cursor.executemany(_statement(engine, schema, "%s"), rows)


def _require_django(connection: Any) -> None:
    _require(not connection.get_autocommit(), "use `with transaction.atomic()`")


def refuse_autocommit_of_sqlalchemy(connection: Any) -> None:
    """Takes a `Connection`, which a session gives only by connecting."""
    pooled = connection.connection
    if _engine(connection.dialect.name) == "sqlite":
        _require(_sqlite_has_transaction(pooled.driver_connection), _NOT_AUTOCOMMIT)
    else:
        _require(not pooled.dbapi_connection.autocommit, _NOT_AUTOCOMMIT)


def _sqlalchemy(connection: Any, schema: str, rows: Rows) -> None:
    refuse_autocommit_of_sqlalchemy(connection)
    engine, pooled = _engine(connection.dialect.name), connection.connection
    if engine == "sqlite" and not pooled.driver_connection.in_transaction:
        connection.exec_driver_sql(_PROBE.format(schema))
        _require(pooled.driver_connection.in_transaction, _NOT_AUTOCOMMIT)
    statement = sys.modules["sqlalchemy"].text(_statement(engine, schema, ":{name}"))
    is_psycopg = connection.dialect.driver == "psycopg"
    with _unprepared(pooled.driver_connection) if is_psycopg else nullcontext():
        checks = _checks(engine, schema, rows, connection.engine.url)
        _run(checks, lambda sql: connection.exec_driver_sql(sql).all())
        connection.execute(statement, [dict(zip(_COLUMNS, row, strict=True)) for row in rows])


def _session(session: Any, schema: str, rows: Rows) -> None:
    _sqlalchemy(session.connection(), schema, rows)


async def _asqlalchemy(connection: Any, schema: str, rows: Rows) -> None:
    await connection.run_sync(_sqlalchemy, schema, rows)


async def _asession(session: Any, schema: str, rows: Rows) -> None:
    await _asqlalchemy(await session.connection(), schema, rows)


_DRIVERS = {
    ("sqlite3", "Connection"): Driver(_sqlite3, _require_sqlite),
    ("aiosqlite", "Connection"): Driver(_aiosqlite, _require_sqlite),
    ("asyncpg", "Connection"): Driver(_asyncpg, _require_asyncpg),
    ("psycopg", "Connection"): Driver(_psycopg, _require_psycopg),
    ("psycopg", "AsyncConnection"): Driver(_apsycopg, _require_psycopg),
    ("django.db.backends.base.base", "BaseDatabaseWrapper"): Driver(_django, _require_django),
    ("django.utils.connection", "ConnectionProxy"): Driver(_django, _require_django),
    ("sqlalchemy.engine", "Connection"): Driver(_sqlalchemy),
    ("sqlalchemy.orm", "Session"): Driver(_session),
    ("sqlalchemy.orm", "scoped_session"): Driver(_session),
    ("sqlalchemy.ext.asyncio", "AsyncConnection"): Driver(_asqlalchemy),
    ("sqlalchemy.ext.asyncio", "AsyncSession"): Driver(_asession),
    ("sqlalchemy.ext.asyncio", "async_scoped_session"): Driver(_asession),
}


def _checks(engine: Engine, schema: str, rows: Rows, database: Hashable = None) -> Queries:
    """`database` tells databases apart without asking them."""
    return before_write(OutboxSchema(engine, schema), database, {str(row[1]) for row in rows})


def _address(psycopg_connection: Any) -> Hashable:
    info = psycopg_connection.info
    return info.host, info.port, info.dbname


def _run(queries: Queries, fetch: Callable[[str], Any]) -> None:
    with suppress(StopIteration):
        sql = next(queries)
        while True:
            sql = queries.send(fetch(sql))


async def _arun(queries: Queries, fetch: Callable[[str], Awaitable[Any]]) -> None:
    with suppress(StopIteration):
        sql = next(queries)
        while True:
            sql = queries.send(await fetch(sql))


def _statement(engine: Engine, schema: str, mark: str) -> str:
    marks = (mark.format(number=number, name=name) for number, name in enumerate(_COLUMNS, 1))
    sql = f"INSERT INTO wl.outbox ({', '.join(_COLUMNS)}) VALUES ({', '.join(marks)})"
    return OutboxSchema(engine, schema).render(sql)


def _engine(vendor: str) -> Engine:
    if vendor not in ("postgresql", "sqlite"):
        raise TransactionError(f"transaction is on {vendor}; the outbox needs PostgreSQL or SQLite")
    return "sqlite" if vendor == "sqlite" else "postgres"


def _require(is_open: bool, remedy: str) -> None:
    if not is_open:
        raise TransactionError(
            f"transaction is a connection in autocommit with no transaction open; {remedy}"
        )
