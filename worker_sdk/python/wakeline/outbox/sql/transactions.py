"""Inserts rows in the application's transaction, or says why it is not one that will do."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import iscoroutinefunction

from wakeline.errors import TransactionError
from wakeline.outbox.sql.drivers import Driver, Rows, driver_of
from wakeline.outbox.sql.schema import OutboxSchema


def insert(transaction: object, schema: str, rows: Rows) -> None:
    if (driver := check(transaction, blocking=True)) is None:
        raise _unknown(transaction)
    with _needing_table(schema):
        driver.insert(transaction, schema, rows)


async def ainsert(transaction: object, schema: str, rows: Rows) -> None:
    if (driver := check(transaction, blocking=False)) is None:
        raise _unknown(transaction)
    with _needing_table(schema):
        await driver.insert(transaction, schema, rows)


def check(transaction: object, *, blocking: bool) -> Driver | None:
    """Makes the refusals that need no statement. None if the library is not one that it knows."""
    if driver := driver_of(transaction):
        if iscoroutinefunction(driver.insert) == blocking:
            mismatch = (
                "asyncio, but the call blocks; await aenqueue"
                if blocking
                else "blocking, but the call is asyncio; call enqueue"
            )
            raise TransactionError(f"transaction ({_kind(transaction)}) is {mismatch} instead")
        driver.refuse_autocommit(transaction)
    return driver


@contextmanager
def _needing_table(schema: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        fault = error.__cause__ or error  # SQLAlchemy and Django wrap the driver's error.
        undefined = getattr(fault, "sqlstate", None) == "42P01" and f"{schema}.outbox" in str(fault)
        if undefined or str(fault).removesuffix("_version") == f"no such table: {schema}_outbox":
            message = f"the transaction's database has no outbox in the schema {schema!r}"
            advice = OutboxSchema("postgres" if undefined else "sqlite", schema).migrate_advice
            raise TransactionError(f"{message}; {advice}") from error
        raise


def _unknown(transaction: object) -> TransactionError:
    given = "None" if transaction is None else f"a {_kind(transaction)}"
    return TransactionError(
        f"transaction is {given}; give a connection of "
        "asyncpg, psycopg 3, sqlite3, aiosqlite or Django, or a SQLAlchemy session or connection"
    )


def _kind(transaction: object) -> str:
    return f"{type(transaction).__module__}.{type(transaction).__qualname__}"
