"""A commit wakes a sleeping relay, and pays for that only while one sleeps."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing

import psycopg
import pytest

from harness import aeventually, eventually
from harness.pgbouncer import pgbouncer
from wakeline import App
from wakeline.outbox import SqlOutbox

INSERT = "INSERT INTO wakeline.outbox (type) VALUES ('a')"
ASLEEP = "SELECT last_value > extract(epoch FROM now()) FROM wakeline.outbox_asleep_until"
LISTENER = "FROM pg_stat_activity WHERE datname = current_database() AND query ^@ 'SELECT setval'"


@asynccontextmanager
async def migrated(url):
    outbox = SqlOutbox(url)
    try:
        await outbox.migrate()
        yield outbox
    finally:
        await outbox.close()


def is_asleep(connection):
    return connection.execute(ASLEEP).fetchone()[0]


async def test_a_commit_notifies_only_if_a_relay_is_asleep_by_then(postgres_url):
    async with migrated(postgres_url):
        pass
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        heard = []
        connection.add_notify_handler(heard.append)
        connection.execute("LISTEN wakeline_outbox")
        for seconds, total in ((-60, 0), (60, 1), (-60, 1)):
            with connection.transaction():
                connection.execute(INSERT)
                until = f"extract(epoch FROM now())::bigint + {seconds}"
                connection.execute(f"SELECT setval('wakeline.outbox_asleep_until', {until})")
            connection.execute("SELECT")
            assert len(heard) == total


async def test_a_writer_needs_no_right_but_insert(postgres_url):
    async with migrated(postgres_url):
        pass
    with psycopg.connect(postgres_url) as connection, connection.transaction(force_rollback=True):
        connection.execute("GRANT USAGE ON SCHEMA wakeline TO pg_signal_backend")
        connection.execute("GRANT INSERT ON wakeline.outbox TO pg_signal_backend")
        connection.execute("SET LOCAL ROLE pg_signal_backend; SET CONSTRAINTS ALL IMMEDIATE")
        assert connection.execute(INSERT).rowcount == 1


async def test_a_relay_is_awake_while_rows_keep_coming(postgres_url):
    async with migrated(postgres_url) as outbox:
        watching = asyncio.create_task(outbox.watch(lambda: None))
        with psycopg.connect(postgres_url, autocommit=True) as connection:
            await aeventually(lambda: is_asleep(connection))
            await aeventually(lambda: connection.execute(INSERT) and not is_asleep(connection))
            await aeventually(lambda: is_asleep(connection))
        watching.cancel()
        await asyncio.wait([watching])


def test_a_relay_hears_commits_again_after_losing_its_listener(
    postgres_url, quick_broker, processes
):
    options = ("--auto-migrate", "--poll-interval", "1h")
    relay = processes.wakeline("relay", postgres_url, *options, url=quick_broker.address)
    relay.wait_for_output("relaying to")
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        [(lost,)] = eventually(lambda: connection.execute(f"SELECT pid {LISTENER}").fetchall())
        connection.execute(f"SELECT pg_terminate_backend({lost})")
        eventually(lambda: connection.execute(f"SELECT 1 {LISTENER} AND pid <> {lost}").fetchall())
        connection.execute(INSERT)
    with closing(App(quick_broker.address)) as app:
        eventually(lambda: list(app.admin.jobs()), "the row to become a job")
    assert relay.terminate() == 0


def test_the_brokers_own_relay_listens(postgres_url, start_quick_broker):
    start_quick_broker(postgres_url)
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        eventually(lambda: is_asleep(connection))


async def test_no_commit_notifies_a_relay_behind_pgbouncer(postgres_url):
    with pgbouncer(postgres_url) as url:
        async with migrated(url) as outbox:
            async with asyncio.timeout(30):
                await outbox.watch(lambda: None)
            assert [tuple(row) for row in await outbox.database.read(ASLEEP)] == [(False,)]


async def test_a_commit_wakes_whoever_watches(store_url):
    async with migrated(store_url) as outbox:
        wakes = []
        watching = asyncio.create_task(outbox.watch(lambda: wakes.append(1)))
        on_sqlite = store_url.startswith("sqlite")
        await aeventually(lambda: len(wakes) >= (3 if on_sqlite else 1))
        wakes.clear()
        path = store_url.removeprefix("sqlite:///")
        with closing(sqlite3.connect(path) if on_sqlite else psycopg.connect(path)) as connection:
            App().enqueue("a", transaction=connection)
            connection.commit()
        # On PostgreSQL, one for the commit and one on falling asleep again.
        await aeventually(lambda: len(wakes) >= 2)
        watching.cancel()
        await asyncio.wait([watching])


@pytest.mark.parametrize("mode", ["wal", "delete"])
async def test_a_commit_to_sqlite_wakes_the_watcher_in_either_journal_mode(sqlite_url, mode):
    async with migrated(sqlite_url):
        pass
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as connection:
        assert connection.execute(f"PRAGMA journal_mode = {mode}").fetchone() == (mode,)
        async with migrated(sqlite_url) as outbox:
            wakes = []
            watching = asyncio.create_task(outbox.watch(lambda: wakes.append(1)))

            def woken_by_a_commit():
                App().enqueue("a", transaction=connection)
                connection.commit()
                return len(wakes) > 3  # The first three come unasked.

            await aeventually(woken_by_a_commit)
            watching.cancel()
            await asyncio.wait([watching])
