import asyncio
import contextlib
import sqlite3
from dataclasses import dataclass

import pytest

from wakeline import App, ResultTimeout, WakelineError
from wakeline.entities import Change, Entities
from wakeline.outbox import MemoryOutbox, MemoryPublisher, SqlOutbox
from wakeline.worker import Worker
from wakeline_broker.testing import Harness, HarnessError


@dataclass
class Order:
    id: int


def test_no_app_reaches_a_real_broker_until_the_harness_ends(quick_broker, monkeypatch):
    monkeypatch.setenv("WAKELINE_URL", quick_broker.address)
    with contextlib.closing(App()) as connected:
        for _ in range(3):
            connected.enqueue("before")
        admin = connected.admin
        with Harness(App()) as jobs:
            connected.enqueue("inside")
            App(quick_broker.address).enqueue("inside")
            assert [job.name for job in admin.jobs()] == ["inside"] * 2
        connected.enqueue("after")
        assert [job.name for job in admin.jobs()] == ["after", *["before"] * 3]
    with pytest.raises(HarnessError, match="not running"):
        jobs.drain()


def test_the_fixture_bars_the_way_before_its_harness_starts(wakeline, quick_broker):
    app = App(quick_broker.address)
    with pytest.raises(HarnessError, match=r"call wakeline\(app\) first"):
        app.enqueue("early")
    jobs = wakeline(app)
    with pytest.raises(HarnessError, match="running already"):
        wakeline(app)
    app.enqueue("late")
    assert len(jobs.enqueued()) == 1


async def test_streams_and_workers_are_refused(wakeline, quick_broker):
    app = App(quick_broker.address)
    app.job("idle")(lambda: None)
    wakeline(app)
    with pytest.raises(WakelineError, match="no streams"):
        next(app.tail())
    with pytest.raises(WakelineError, match="no streams"):
        await anext(app.atail())
    with pytest.raises(WakelineError, match="no streams"):
        await Worker(app).run()


def test_without_an_outbox_a_transaction_needs_no_table(wakeline, app):
    changes = []
    orders = Entities(app).register(Order, "order")

    @orders.handler()
    def index(change: Change[Order]) -> None:
        changes.append(change.state)

    jobs = wakeline(app)
    with contextlib.closing(sqlite3.connect(":memory:")) as no_tables:
        app.enqueue("foreign", transaction=no_tables, delay=60)
        orders.track(no_tables, "insert", Order(17))
        no_tables.commit()
    assert (jobs.enqueued("foreign")[0].status.due_at - jobs.now).total_seconds() == 60
    jobs.drain()
    assert changes == [Order(17)]


def test_with_an_outbox_only_what_is_committed_runs(wakeline, app, sqlite_url):
    @app.job("double")
    def double(n: int) -> int:
        return 2 * n

    async def migrate():
        await outbox.migrate()
        await outbox.close()

    outbox = SqlOutbox(sqlite_url)
    asyncio.run(migrate())
    jobs = wakeline(app, outbox=outbox)
    with contextlib.closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as connection:
        connection.execute("BEGIN")
        undone = double.using(transaction=connection).enqueue(1)
        connection.rollback()
        connection.execute("BEGIN")
        kept = double.using(transaction=connection).enqueue(2)
        connection.commit()
    assert kept.result() == 4
    with pytest.raises(ResultTimeout, match="rolled back"):
        undone.result()
    assert len(jobs.enqueued()) == 1


@pytest.mark.parametrize("relayed", [False, True])
def test_a_change_for_a_publisher_is_neither_sent_nor_made_a_job(wakeline, app, relayed):
    outbox, publisher = MemoryOutbox(), MemoryPublisher()
    orders = Entities(app).register(Order, "order", publisher=publisher)
    jobs = wakeline(app, outbox=outbox if relayed else None)
    with outbox.transaction() as transaction:
        orders.track(transaction, "insert", Order(17))
    jobs.drain()
    assert jobs.enqueued() == []
    assert asyncio.run(outbox.pending_count()) == relayed
