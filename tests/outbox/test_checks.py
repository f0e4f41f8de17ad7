"""What is checked of an outbox: its version, by everyone, and that a relay takes its rows."""

import sqlite3
from contextlib import closing

import aiosqlite
import asyncpg
import psycopg
import pytest
import sqlalchemy

from harness import eventually
from wakeline import App, TransactionError
from wakeline.outbox import Envelope, SqlOutbox
from wakeline_broker.contract import SchemaError
from wakeline_stores import postgres, sqlite

NEWER = "INSERT INTO wl.outbox_version VALUES (2)"
COMPATIBLE = (
    "CREATE TABLE wl.outbox_compatibility (version int, oldest int)",
    "INSERT INTO wl.outbox_compatibility VALUES (2, 1)",
)


def open_database(url):
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(url.removeprefix("sqlite:///")))
    return closing(psycopg.connect(url, row_factory=psycopg.rows.dict_row))


def execute(url, *statements):
    prefix = "wakeline_" if url.startswith("sqlite") else "wakeline."
    with open_database(url) as connection:
        for statement in statements:
            connection.execute(statement.replace("wl.", prefix))
        connection.commit()


@pytest.fixture
async def outbox(store_url, monkeypatch):
    # A process remembers its checks, and tests share databases' names.
    monkeypatch.setattr("wakeline.outbox.sql.checks._due", {})
    outbox = SqlOutbox(store_url)
    await outbox.migrate()
    yield outbox
    await outbox.close()


async def test_migrate_and_verify_in_python_cover_the_outbox(store_url):
    engine = sqlite if store_url.startswith("sqlite") else postgres
    await engine.migrate(store_url)
    await engine.verify(store_url)
    execute(store_url, NEWER)
    with pytest.raises(SchemaError, match=r"the outbox .* version 2"):
        await engine.verify(store_url)
    execute(store_url, *COMPATIBLE)
    await engine.verify(store_url)
    await engine.migrate(store_url)


async def test_a_write_refuses_a_newer_outbox_unless_it_is_compatible(outbox, store_url):
    execute(store_url, NEWER)
    with open_database(store_url) as connection:
        connection.execute("CREATE TABLE orders (id int)")
        with pytest.raises(TransactionError, match="upgrade Wakeline"):
            App().enqueue("a", transaction=connection)
        connection.execute("INSERT INTO orders VALUES (1)")
        connection.commit()
        assert await outbox.pending_count() == 0
        execute(store_url, *COMPATIBLE)
        App().enqueue("a", transaction=connection)
        connection.commit()
    await outbox.initialise()
    assert await outbox.pending_count() == 1


async def test_later_writes_to_postgres_send_only_their_insert(postgres_url):
    await postgres.migrate(postgres_url)
    for first in (True, False):
        connection, sent = await asyncpg.connect(postgres_url), []
        async with connection.transaction():
            with connection.query_logger(sent.append):
                await App().aenqueue("a", transaction=connection)
        await connection.close()
        assert first or [each.query.split()[0] for each in sent] == ["INSERT"]


async def test_a_write_reports_rows_that_no_relay_takes(outbox, store_url, caplog):
    execute(store_url, "INSERT INTO wl.outbox (type, written_at) VALUES ('a', 1e9)")
    with open_database(store_url) as connection:
        for _ in range(2):
            App().enqueue("a", transaction=connection)
        connection.commit()
    [record] = [each for each in caplog.records if each.levelname == "ERROR"]
    assert "no relay takes the topic 'wakeline.jobs'" in record.getMessage()


async def test_a_relay_that_is_only_behind_is_not_reported(outbox, store_url, caplog):
    rows = "('old', 'a', 1e9), ('done', 'a', 1e9)"
    execute(store_url, f"INSERT INTO wl.outbox (id, type, written_at) VALUES {rows}")
    await outbox.mark_published("done")
    with open_database(store_url) as connection:
        App().enqueue("a", transaction=connection)
    assert "no relay" not in caplog.text


def test_a_broker_reports_a_topic_that_no_relay_takes(
    store_url, start_quick_broker, caplog, monkeypatch
):
    monkeypatch.setattr("wakeline_broker.outbox._LOOK_SECONDS", 0.05, raising=False)
    start_quick_broker(store_url)
    execute(store_url, "INSERT INTO wl.outbox (topic, type) VALUES ('orders', 'a')")
    eventually(lambda: "no relay takes the topic 'orders'" in caplog.text)


async def test_a_role_that_may_only_insert_still_writes(postgres_url, monkeypatch):
    monkeypatch.setattr("wakeline.outbox.sql.checks._due", {})
    await postgres.migrate(postgres_url)
    with open_database(postgres_url) as connection:  # The role goes with the rollback.
        connection.execute("""CREATE ROLE inserts_only;
                              GRANT USAGE ON SCHEMA wakeline TO inserts_only;
                              GRANT INSERT ON wakeline.outbox TO inserts_only;
                              SET LOCAL ROLE inserts_only""")
        App().enqueue("a", transaction=connection)
        connection.execute("RESET ROLE")
        assert connection.execute("SELECT type FROM wakeline.outbox").fetchall() == [{"type": "a"}]


async def test_a_write_works_through_any_of_sqlalchemys_postgres_drivers(postgres_url):
    await postgres.migrate(postgres_url)
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(postgres_url)
    )
    with engine.begin() as connection:
        # Like pg8000, whose connections have nothing of psycopg's or asyncpg's.
        engine.dialect.driver, engine.dialect.get_driver_connection = "other", lambda _: object()
        App().enqueue("a", transaction=connection)
        assert connection.exec_driver_sql("SELECT type FROM wakeline.outbox").all() == [("a",)]
    engine.dispose()


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_writes_checks_work_under_any_row_factory(sqlite_url, caplog, blocking):
    def first_column(_, row):
        return row[0]

    await sqlite.migrate(sqlite_url)
    topic = f"blocking-{blocking}"
    execute(
        sqlite_url, f"INSERT INTO wl.outbox (topic, type, written_at) VALUES ('{topic}', 'a', 1)"
    )
    sent = [Envelope(topic=topic, type="a", payload=b"")]
    if blocking:
        with open_database(sqlite_url) as connection:
            connection.row_factory = first_column
            SqlOutbox().write(connection, sent)
    else:
        async with aiosqlite.connect(sqlite_url.removeprefix("sqlite:///")) as connection:
            connection.row_factory = first_column
            await SqlOutbox().awrite(connection, sent)
    assert "no relay takes" in caplog.text
