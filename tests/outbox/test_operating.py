"""An outbox in an operator's hands: outages, mending, cleaning and old tables."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from harness import aeventually, eventually
from harness.postgres import query
from wakeline import App
from wakeline.outbox import JOBS_TOPIC, Envelope, MemoryOutbox, MemoryPublisher, Relay, SqlOutbox
from wakeline.outbox.jobs.envelopes import to_job
from wakeline.outbox.sql.schema import OutboxSchema
from wakeline_broker.shell.maintenance.outbox_backlog import OutboxBacklog

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture
def app(cleanup, quick_broker):
    return cleanup.enter_context(closing(App(quick_broker.address)))


@pytest.fixture
async def outbox(store_url):
    outbox = SqlOutbox(store_url)
    yield outbox
    await outbox.close()


def execute(url, script):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(script)


def test_each_outage_of_a_relays_database_is_one_warning(stoppable_postgres, processes, app):
    url = stoppable_postgres.url
    relay = processes.wakeline("relay", url, "--auto-migrate", url=app.url)
    relay.wait_for_output("relaying to")
    for outage in (1, 2):
        stoppable_postgres.stop()
        eventually(lambda n=outage: relay.output.count("is out of reach") == n)
        stoppable_postgres.start()
        eventually(lambda n=outage: relay.output.count("works again") == n)
    with psycopg.connect(url) as connection:
        app.enqueue("a", transaction=connection)
    eventually(lambda: list(app.admin.jobs()), "the row to become a job")
    assert relay.terminate() == 0
    assert relay.output.count("will be tried again") == 2
    assert "Traceback" not in relay.output


async def test_a_relay_that_starts_in_an_outage_waits_for_its_database(stoppable_postgres, caplog):
    outbox, publisher = SqlOutbox(stoppable_postgres.url), MemoryPublisher()
    await outbox.migrate()
    await outbox.database.write("INSERT INTO wl.outbox (type) VALUES ('a')")
    stoppable_postgres.stop()
    relay = asyncio.create_task(Relay(outbox, publisher).run())
    await aeventually(lambda: "out of reach" in caplog.text or relay.done())
    stoppable_postgres.start()
    await aeventually(lambda: publisher.published or relay.done())
    assert relay.cancel(), relay.exception()
    await asyncio.wait([relay])
    await outbox.close()


async def test_a_publishers_fault_ends_no_relay_and_is_not_the_databases(outbox, caplog):
    faults = [asyncio.CancelledError(), psycopg.OperationalError("away"), ConnectionError("away")]

    class Away(MemoryPublisher):
        async def publish(self, envelopes):
            if faults:
                raise faults.pop()
            return await super().publish(envelopes)

    await outbox.migrate()
    await outbox.database.write("INSERT INTO wl.outbox (type) VALUES ('a')")
    relay = asyncio.create_task(Relay(outbox, away := Away()).run())
    await aeventually(lambda: away.published or relay.done())
    assert relay.cancel()
    assert "away" in caplog.text
    assert "out of reach" not in caplog.text


async def test_a_relay_that_is_cancelled_just_as_it_gives_rows_back_stops():
    class Cancelling(MemoryOutbox):
        async def revert(self, owner, ids):
            await super().revert(owner, ids)
            relay.cancel()

    class Failing(MemoryPublisher):
        async def publish(self, envelopes):
            await super().publish(envelopes)
            raise ConnectionError

    outbox, publisher = Cancelling(), Failing()
    with outbox.transaction() as transaction:
        outbox.write(transaction, [Envelope(topic="t", type="t", payload=b"")])
    relay = asyncio.create_task(Relay(outbox, publisher).run())
    await aeventually(lambda: relay.done() or len(publisher.published) > 1)
    assert relay.cancelled()


async def test_a_cancelled_close_leaves_no_sqlite_thread_to_keep_the_process_alive(sqlite_url):
    others, outbox = set(threading.enumerate()), SqlOutbox(sqlite_url)
    await outbox.migrate()
    threads = set(threading.enumerate()) - others
    assert threads

    reading = asyncio.create_task(outbox.pending_count())
    await asyncio.sleep(0)
    close = asyncio.create_task(outbox.close())
    await asyncio.sleep(0)
    assert close.cancel()
    await asyncio.wait([reading, close])

    eventually(lambda: not any(each.is_alive() for each in threads), "the thread to end")


async def test_a_row_is_retried_and_cleaned_only_on_request(sqlite_url, processes):
    outbox = SqlOutbox(sqlite_url)
    await outbox.migrate()
    execute(sqlite_url, "INSERT INTO wakeline_outbox (id, type) VALUES ('a', 't'), ('b', 't')")

    def run(*arguments):
        return processes.run("outbox", *arguments, "--store", sqlite_url)

    try:
        await outbox.set_aside("a", "bad")
        await outbox.set_aside("b", "bad")
        assert run("retry", "a").returncode == 0
        assert "no row 'a' is set aside" in run("retry", "a").output
        assert "Deleted 0 rows" in run("clean", "--older-than", "1h").output
        assert "Deleted 1 row" in run("clean", "--older-than", "0s").output
        assert [row.envelope.id for row in await outbox.unpublished(9)] == ["a"]
        assert "Deleted 1 row" in run("clean", "--older-than", "0s", "--pending").output
        assert await outbox.pending_count() == 0
    finally:
        await outbox.close()


async def test_waiting_for_a_pending_rows_result_wakes_the_relay(outbox):
    outbox_backlog, woken = OutboxBacklog(), asyncio.Event()
    outbox_backlog.outbox, outbox_backlog.wake = outbox, woken.set
    await outbox.migrate()
    await outbox.database.write("INSERT INTO wl.outbox (id, type) VALUES ('a', 't')")
    assert not await outbox_backlog.is_pending("b")
    assert not woken.is_set()
    assert await outbox_backlog.is_pending("a")
    assert woken.is_set()


@pytest.mark.parametrize("option", ["delay_seconds", "due_at", "timeout_seconds"])
def test_a_number_too_large_for_a_float_is_an_invalid_header(option):
    envelope = Envelope(topic=JOBS_TOPIC, type="a", payload=b"", headers={option: "9" * 400})
    with pytest.raises(ValueError, match=option):
        to_job(envelope, "default")


@pytest.mark.parametrize("version", range(1, OutboxSchema("sqlite", "wakeline").version + 1))
async def test_an_outbox_of_each_format_version_is_relayed_whole(version, outbox, store_url):
    engine = outbox.database.connections.dialect
    execute(store_url, (FORMATS / str(version) / f"{engine}.sql").read_text("utf-8"))
    await outbox.migrate()
    await outbox.database.write("INSERT INTO wl.outbox (id, type) VALUES ('new', 't')")
    await Relay(outbox, publisher := MemoryPublisher()).drain()
    assert [each.id for each in publisher.published] == ["claimed", "pending", "new"]
    job = to_job(publisher.published[1], "default")
    assert (job.name, job.queue, job.priority, job.payload) == ("send", "mail", 5, b"\0\xff")
    assert (job.content_type, job.encoding) == ("application/msgpack", "gzip")
    assert (await outbox.get("published")).state == "published"
    assert (await outbox.get("set_aside")).reason == "bad"


async def test_an_outage_as_the_relay_starts_is_said_to_have_ended(caplog):
    caplog.set_level("INFO", "wakeline.outbox")
    outbox, faults = MemoryOutbox(), [ConnectionError("the database is away")]

    async def initialise():
        if faults:
            raise faults.pop()

    outbox.initialise, outbox.connection_fault = initialise, lambda _: "its database"
    relaying = asyncio.create_task(Relay(outbox, {JOBS_TOPIC: MemoryPublisher()}).run())
    try:
        await aeventually(lambda: "opening the outbox works again" in caplog.text)
    finally:
        relaying.cancel()
        await asyncio.wait([relaying])
    assert caplog.text.count("is out of reach") == 1


async def test_an_outbox_works_in_an_encoding_that_a_store_refuses(postgres_cluster):
    query(postgres_cluster.url, "CREATE DATABASE latin_app ENCODING 'LATIN1' TEMPLATE template0")
    outbox = SqlOutbox(f"{postgres_cluster.url}?dbname=latin_app")
    try:
        await outbox.migrate()
        await outbox.database.write("INSERT INTO wl.outbox (type) VALUES ('é')")
        assert [each.type for each in await outbox.claim("a", None, 1, 60)] == ["é"]
    finally:
        await outbox.close()
        query(postgres_cluster.url, "DROP DATABASE latin_app WITH (FORCE)")
