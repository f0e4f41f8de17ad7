"""With no outbox and no table, the harness still runs only what production would."""

import contextlib
import sqlite3

import asyncpg
import psycopg
import pytest
import sqlalchemy
from sqlalchemy.orm import Session

from outbox.test_transactions import KINDS, connect, done
from wakeline import App, ResultTimeout
from wakeline.outbox import MemoryOutbox


def texts(jobs):
    return [job.arguments["text"] for job in jobs.enqueued()]


@pytest.mark.parametrize(("store_url", "kind"), KINDS, indirect=["store_url"])
async def test_what_a_transaction_undoes_is_never_enqueued(wakeline, app, store_url, kind):
    async def enqueue(text):
        method = app.aenqueue if kind.startswith("a") else app.enqueue
        await done(method("note", {"text": text}, transaction=connection))

    async def execute(sql):
        await done(connection.execute(sqlalchemy.text(sql) if "session" in kind else sql))

    async def end(how):
        await (execute(how) if kind == "asyncpg" else done(getattr(connection, how)()))
        if kind == "asyncpg":
            await execute("BEGIN")

    jobs = wakeline(app)
    connection = await connect(kind, store_url, autocommit=False)
    await enqueue("rolled back")
    await app.aenqueue("note", {"text": "outside"})
    await end("rollback")
    await enqueue("kept")
    await execute("SAVEPOINT inner_part")
    await enqueue("undone")
    await execute("ROLLBACK TO inner_part")
    await enqueue("kept too")
    await end("commit")
    await app.aenqueue("note", {"text": "later"})
    await enqueue("never committed")
    await done(connection.close())
    assert texts(jobs) == ["outside", "kept", "kept too", "later"]


async def test_each_librarys_nested_block_is_followed_inside_an_open_transaction(
    wakeline, app, postgres_url
):
    jobs = wakeline(app)
    engine = sqlalchemy.create_engine("sqlite://")
    with psycopg.connect(postgres_url) as connection, Session(engine) as session:
        for transaction, block in (connection, "transaction"), (session, "begin_nested"):
            app.enqueue("note", {"text": "outer"}, transaction=transaction)
            with contextlib.suppress(OSError), getattr(transaction, block)():
                app.enqueue("note", {"text": "undone"}, transaction=transaction)
                raise OSError
            with getattr(transaction, block)():
                app.enqueue("note", {"text": "inner"}, transaction=transaction)
        assert texts(jobs) == ["outer", "inner"] * 2
    engine.dispose()
    async with (
        asyncpg.create_pool(postgres_url, min_size=1) as pool,
        pool.acquire() as lent,
        lent.transaction(),
    ):
        await app.aenqueue("note", {"text": "outer"}, transaction=lent)
        with contextlib.suppress(OSError):
            async with lent.transaction():
                await app.aenqueue("note", {"text": "undone"}, transaction=lent)
                raise OSError
        assert texts(jobs)[4:] == ["outer"]


def test_a_wait_for_a_job_that_was_rolled_back_says_so(wakeline, app):
    job = app.job("job")(lambda: pytest.fail("it ran"))
    wakeline(app)
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        handle = job.using(transaction=connection).enqueue()
        connection.rollback()
        with pytest.raises(ResultTimeout, match="rolled back"):
            handle.result()


def test_what_a_handler_commits_runs_in_the_same_drain_and_what_it_undoes_does_not(wakeline):
    app = App(outbox=(outbox := MemoryOutbox()))

    @app.job("parent")
    def parent():
        with outbox.transaction() as transaction:
            child.using(transaction=transaction).enqueue("kept")
        with contextlib.suppress(OSError), outbox.transaction() as transaction:
            child.using(transaction=transaction).enqueue("undone")
            raise OSError

    child = app.job("child")(lambda text: text)
    jobs = wakeline(app)
    parent.enqueue()
    assert [attempt.result() for attempt in jobs.drain()] == [None, "kept"]
