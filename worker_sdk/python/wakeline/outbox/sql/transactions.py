"""Inserts rows through whichever driver holds the application's transaction.

No driver is imported here: an object can only be of a library that is loaded already.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias

from wakeline.errors import TransactionError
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


def insert(transaction: Any, schema: str, rows: Rows) -> None:
    refuse_async(transaction)
    if (writer := _find(_BLOCKING, transaction)) is None:
        raise _unknown(transaction)
    with _needing_table(schema):
        writer(transaction, schema, rows)


async def ainsert(transaction: Any, schema: str, rows: Rows) -> None:
    refuse_blocking(transaction)
    if (writer := _find(_ASYNC, transaction)) is None:
        raise _unknown(transaction)
    with _needing_table(schema):
        await writer(transaction, schema, rows)


def refuse_async(transaction: object) -> None:
    _refuse(_ASYNC, transaction, "asyncio, but the call blocks; await aenqueue")


def refuse_blocking(transaction: object) -> None:
    _refuse(_BLOCKING, transaction, "blocking, but the call is asyncio; call enqueue")


def refuse_autocommit(transaction: Any) -> None:
    """As far as that shows without a statement, which leaves out SQLAlchemy."""
    writer = _find(_BLOCKING | _ASYNC, transaction)
    if writer in (_sqlite3, _aiosqlite):
        _require(transaction.in_transaction or transaction.isolation_level is not None, _BEGIN)
    elif writer in (_psycopg, _apsycopg):
        _require_psycopg(transaction)
    elif writer is _asyncpg:
        _require_asyncpg(transaction)
    elif writer is _django:
        _require_django(transaction)


@contextmanager
def _needing_table(schema: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        fault = error.__cause__ or error  # SQLAlchemy and Django wrap the driver's error.
        undefined = getattr(fault, "sqlstate", None) == "42P01" and f"{schema}.outbox" in str(fault)
        if undefined or str(fault) == f"no such table: {schema}_outbox":
            message = f"the transaction's database has no outbox in the schema {schema!r}"
            advice = OutboxSchema("postgres" if undefined else "sqlite", schema).migrate_advice
            raise TransactionError(f"{message}; {advice}") from error
        raise


def _sqlite3(connection: Any, schema: str, rows: Rows) -> None:
    if not connection.in_transaction:
        connection.execute(_PROBE.format(schema))
    _require(connection.in_transaction, _BEGIN)
    connection.executemany(_statement("sqlite", schema, "?"), rows)


async def _aiosqlite(connection: Any, schema: str, rows: Rows) -> None:
    if not connection.in_transaction:
        await connection.execute(_PROBE.format(schema))
    _require(connection.in_transaction, _BEGIN)
    await connection.executemany(_statement("sqlite", schema, "?"), rows)


async def _asyncpg(connection: Any, schema: str, rows: Rows) -> None:
    _require_asyncpg(connection)
    await connection.executemany(_statement("postgres", schema, "${number}"), rows)


def _require_asyncpg(connection: Any) -> None:
    _require(connection.is_in_transaction(), "use `async with connection.transaction()`")


def _psycopg(connection: Any, schema: str, rows: Rows) -> None:
    _require_psycopg(connection)
    with _unprepared(connection), sys.modules["psycopg"].Cursor(connection) as cursor:
        cursor.executemany(_statement("postgres", schema, "%s"), rows)


async def _apsycopg(connection: Any, schema: str, rows: Rows) -> None:
    _require_psycopg(connection)
    async with sys.modules["psycopg"].AsyncCursor(connection) as cursor:
        with _unprepared(connection):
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
    statement = _statement(_dialect(connection.vendor), schema, "%s")
    _require_django(connection)
    with connection.cursor() as cursor:
        cursor.executemany(statement, rows)


def _require_django(connection: Any) -> None:
    _require(not connection.get_autocommit(), "use `with transaction.atomic()`")


def _sqlalchemy(connection: Any, schema: str, rows: Rows) -> None:
    dialect, pooled = _dialect(connection.dialect.name), connection.connection
    if dialect == "sqlite":
        if not pooled.driver_connection.in_transaction:
            connection.exec_driver_sql(_PROBE.format(schema))
        is_open = pooled.driver_connection.in_transaction
    else:
        is_open = not pooled.dbapi_connection.autocommit
    _require(is_open, "use an isolation_level other than AUTOCOMMIT")
    statement = sys.modules["sqlalchemy"].text(_statement(dialect, schema, ":{name}"))
    is_psycopg = connection.dialect.driver == "psycopg"
    with _unprepared(pooled.driver_connection) if is_psycopg else nullcontext():
        connection.execute(statement, [dict(zip(_COLUMNS, row, strict=True)) for row in rows])


def _session(session: Any, schema: str, rows: Rows) -> None:
    _sqlalchemy(session.connection(), schema, rows)


async def _asqlalchemy(connection: Any, schema: str, rows: Rows) -> None:
    await connection.run_sync(_sqlalchemy, schema, rows)


async def _asession(session: Any, schema: str, rows: Rows) -> None:
    await _asqlalchemy(await session.connection(), schema, rows)


_Writers: TypeAlias = dict[tuple[str, str], Callable[[Any, str, Rows], Any]]
_BLOCKING: _Writers = {
    ("sqlite3", "Connection"): _sqlite3,
    ("psycopg", "Connection"): _psycopg,
    ("sqlalchemy.engine", "Connection"): _sqlalchemy,
    ("sqlalchemy.orm", "Session"): _session,
    ("sqlalchemy.orm", "scoped_session"): _session,
    ("django.db.backends.base.base", "BaseDatabaseWrapper"): _django,
    ("django.utils.connection", "ConnectionProxy"): _django,
}
_ASYNC: _Writers = {
    ("aiosqlite", "Connection"): _aiosqlite,
    ("asyncpg", "Connection"): _asyncpg,
    ("psycopg", "AsyncConnection"): _apsycopg,
    ("sqlalchemy.ext.asyncio", "AsyncConnection"): _asqlalchemy,
    ("sqlalchemy.ext.asyncio", "AsyncSession"): _asession,
    ("sqlalchemy.ext.asyncio", "async_scoped_session"): _asession,
}


def _find(writers: _Writers, transaction: object) -> Callable[[Any, str, Rows], Any] | None:
    for (module, name), writer in writers.items():
        if isinstance(transaction, getattr(sys.modules.get(module), name, ())):
            return writer
    return None


def _statement(dialect: Engine, schema: str, mark: str) -> str:
    marks = (mark.format(number=number, name=name) for number, name in enumerate(_COLUMNS, 1))
    sql = f"INSERT INTO wl.outbox ({', '.join(_COLUMNS)}) VALUES ({', '.join(marks)})"
    return OutboxSchema(dialect, schema).render(sql)


def _dialect(vendor: str) -> Engine:
    if vendor not in ("postgresql", "sqlite"):
        raise TransactionError(f"transaction is on {vendor}; the outbox needs PostgreSQL or SQLite")
    return "sqlite" if vendor == "sqlite" else "postgres"


def _require(is_open: bool, remedy: str) -> None:
    if not is_open:
        raise TransactionError(
            f"transaction is a connection in autocommit with no transaction open; {remedy}"
        )


def _refuse(writers: _Writers, transaction: object, mismatch: str) -> None:
    if _find(writers, transaction):
        raise TransactionError(f"transaction ({_kind(transaction)}) is {mismatch} instead")


def _unknown(transaction: object) -> TransactionError:
    given = "None" if transaction is None else f"a {_kind(transaction)}"
    return TransactionError(
        f"transaction is {given}; give a connection of "
        "asyncpg, psycopg 3, sqlite3, aiosqlite or Django, or a SQLAlchemy session or connection"
    )


def _kind(transaction: object) -> str:
    return f"{type(transaction).__module__}.{type(transaction).__qualname__}"
