"""Each driver's transactions. Django's are in the tests of its example."""

import inspect
import sqlite3
from contextlib import closing, nullcontext

import aiosqlite
import asyncpg
import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from harness.pgbouncer import pgbouncer
from wakeline import App, DefinitionError, EnqueueIncomplete, Refused, TransactionError
from wakeline.outbox import SqlOutbox

app = App("127.0.0.1:1", patience=0)


@app.job("note")
def note(text: str) -> None: ...


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def connect(kind, url, autocommit):
    path = url.removeprefix("sqlite:///")
    mode = {"isolation_level": None} if autocommit else {}
    if kind in ("sqlite3", "aiosqlite"):
        return await done({"sqlite3": sqlite3, "aiosqlite": aiosqlite}[kind].connect(path, **mode))
    if kind == "asyncpg":
        connection = await asyncpg.connect(url)
        if not autocommit:
            await connection.execute("BEGIN")
        return connection
    if kind in ("psycopg", "apsycopg"):
        driver = psycopg.Connection if kind == "psycopg" else psycopg.AsyncConnection
        return await done(driver.connect(url, autocommit=autocommit))
    options = {"poolclass": sqlalchemy.NullPool}
    options |= {"isolation_level": "AUTOCOMMIT"} if autocommit else {}
    if kind == "session":
        url = url.replace("postgresql:", "postgresql+psycopg:")
        return Session(sqlalchemy.create_engine(url, **options))
    url = url.replace("postgresql:", "postgresql+asyncpg:").replace("sqlite:", "sqlite+aiosqlite:")
    return AsyncSession(create_async_engine(url, **options))


KINDS = [("sqlite", kind) for kind in ("sqlite3", "aiosqlite", "session", "asession")] + [
    ("postgres", kind) for kind in ("asyncpg", "psycopg", "apsycopg", "session", "asession")
]


@pytest.mark.parametrize(("store_url", "kind"), KINDS, indirect=["store_url"])
async def test_only_what_a_transaction_commits_is_kept(store_url, kind, request):
    right, wrong = ("aenqueue", "enqueue") if kind.startswith("a") else ("enqueue", "aenqueue")

    async def enqueue(text, method=right):
        return await done(getattr(note.using(transaction=connection), method)(text))

    async def execute(sql):
        await done(connection.execute(sqlalchemy.text(sql) if "session" in kind else sql))

    outbox = SqlOutbox(store_url)
    try:
        connection = await connect(kind, store_url, autocommit=False)
        with pytest.raises(TransactionError, match=r"no outbox.*wakeline schema migrate"):
            await enqueue("before the table is made")
        await done(connection.close())

        await outbox.migrate()
        connection = await connect(kind, store_url, autocommit=True)
        with pytest.raises(TransactionError, match="autocommit"):
            await enqueue("in autocommit")
        await done(connection.close())

        connection = await connect(kind, store_url, autocommit=False)
        await enqueue("never committed")
        await done(connection.close())

        connection = await connect(kind, store_url, autocommit=False)
        with pytest.raises(TransactionError, match=f"{right} instead"):
            await enqueue("by the wrong method", wrong)
        kept = await enqueue("kept")
        await execute("SAVEPOINT inner_part")
        await enqueue("undone")
        await execute("ROLLBACK TO inner_part")
        await (execute("COMMIT") if kind == "asyncpg" else done(connection.commit()))
        await done(connection.close())
        assert [row.envelope.id for row in await outbox.unpublished(10)] == [kept.id]
    finally:
        await outbox.close()


@pytest.mark.parametrize(("store_url", "kind"), KINDS, indirect=["store_url"])
async def test_the_harness_refuses_autocommit_too(store_url, kind, wakeline):
    jobs = wakeline(app)
    method = "aenqueue" if kind.startswith("a") else "enqueue"
    for autocommit in (True, False):
        connection = await connect(kind, store_url, autocommit)
        try:
            with (
                pytest.raises(TransactionError, match="autocommit") if autocommit else nullcontext()
            ):
                await done(getattr(note.using(transaction=connection), method)("hello"))
                await done(
                    connection.execute("COMMIT") if kind == "asyncpg" else connection.commit()
                )
        finally:
            await done(connection.close())
    assert len(jobs.enqueued()) == 1


@pytest.mark.parametrize("kind", ["psycopg", "apsycopg", "session"])
async def test_psycopg_leaves_no_prepared_statement_to_collide_behind_a_pooler(postgres_url, kind):
    outbox = SqlOutbox(postgres_url)
    try:
        await outbox.migrate()
        with pgbouncer(postgres_url) as url:
            for _ in range(3):
                connection = await connect(kind, url, autocommit=False)
                method = app.aenqueue_many if kind == "apsycopg" else app.enqueue_many
                await done(method([note.call("a"), note.call("b")], transaction=connection))
                assert kind == "session" or connection.prepare_threshold is not None
                await done(connection.commit())
                await done(connection.close())
        assert await outbox.pending_count() == 6
    finally:
        await outbox.close()


def test_nothing_falls_back_to_enqueueing_outside_the_transaction():
    for attempt in (
        lambda: note.using(transaction=None),
        lambda: note.using(transaction="postgresql://").enqueue("a"),
        lambda: app.enqueue("note", {"text": "a"}, transaction=None),
        lambda: app.enqueue_many([note.call("a")], transaction=None),
    ):
        with pytest.raises(TransactionError):
            attempt()
    with closing(sqlite3.connect(":memory:")) as connection:
        call = note.using(transaction=connection).using(priority=1).call("a")
        with pytest.raises(EnqueueIncomplete, match="give it to enqueue_many"):
            app.enqueue_many([call])
        with pytest.raises(DefinitionError, match="transaction"):
            app.schedule("hourly", call=call, every=3600)
        with pytest.raises(Refused, match="transaction"):
            app.workflow("flow").add(call)
