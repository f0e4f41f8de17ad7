"""A row stands for one job: its key's holder, and the first that it made, whatever was purged."""

import asyncio
import sqlite3
from contextlib import closing

import psycopg
import pytest

from harness import aeventually, eventually
from wakeline import AccessDenied, App, BrokerUnavailable, JobCancelled, Refused, State
from wakeline.outbox import JOBS_TOPIC, MemoryOutbox, Relay, WakelinePublisher
from wakeline_broker.access import Permission, Security, token_file
from wakeline_broker.shell.maintenance.retention import Retention

QUICK_PURGE = {"retention": Retention(cancelled=0), "poll_interval": 0.01}


def open_database(url):
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(url.removeprefix("sqlite:///")))
    return closing(psycopg.connect(url))


def write(app, **options):
    with app.outbox.transaction() as transaction:
        return app.enqueue("a", transaction=transaction, **options)


def drain(app):
    return Relay(app.outbox, {JOBS_TOPIC: WakelinePublisher(app)}).drain()


async def ids(app):
    return {job.id async for job in app.admin.jobs()}


def test_a_handle_follows_the_job_that_held_its_key(store_url, start_quick_broker, cleanup):
    app = cleanup.enter_context(closing(App(start_quick_broker(store_url).address)))
    holder = app.enqueue("a", unique_key="u")
    with open_database(store_url) as connection:
        handle = app.enqueue("a", unique_key="u", transaction=connection)
        early = app.enqueue("b", after=handle, transaction=connection)
        connection.commit()
        eventually(lambda: len(list(app.admin.jobs())) == 2)
    assert handle.status().id == holder.id
    for child in (early, app.enqueue("b", after=handle)):
        assert [parent.id for parent in child.parents()] == [holder.id]
    assert handle.cancel().id == holder.id
    assert holder.status().state is State.CANCELLED
    with pytest.raises(JobCancelled):
        handle.result(60)


@pytest.fixture
def security(tmp_path):
    with token_file.editing(path := tmp_path / "tokens.json") as tokens:
        for name, queues in (("root", None), ("shop", ("default",))):
            digest = token_file.digest(name)
            tokens.append(token_file.Token(name, digest, tuple(Permission), queues))
    return Security(path)


async def test_a_limited_token_follows_a_holder_only_within_its_queues(
    store_url, start_quick_broker, cleanup, security
):
    address = start_quick_broker(store_url, security=security).address
    root = cleanup.enter_context(closing(App(address, token="root")))
    shop = cleanup.enter_context(closing(App(address, token="shop", outbox=MemoryOutbox())))
    near = await root.aenqueue("a", unique_key="near")
    far = await root.aenqueue("a", unique_key="far", queue="secret")
    own, other = write(shop, unique_key="near"), write(shop, unique_key="far")
    child, spy = write(shop, after=own), write(shop, after=other)
    await drain(shop)

    assert (await own.astatus()).id == near.id
    assert [parent.id async for parent in child.parents()] == [near.id]
    assert (await shop.outbox.get(spy.id)).state == "set_aside"
    for act in (other.astatus, other.acancel, other.aresult, other.apayload):
        with pytest.raises(AccessDenied) as denied:
            await act()
        assert far.id not in str(denied.value)
    with pytest.raises(Refused, match="does not reach the parent"):
        await shop.aenqueue("a", after=other)
    assert (await root.handle(other.id).astatus()).id == far.id


class Away(MemoryOutbox):
    away = True

    async def mark_all_published(self, ids):
        if self.away:
            raise ConnectionError
        await super().mark_all_published(ids)


async def test_a_limited_tokens_hold_keeps_only_its_own_queues_jobs(
    store_url, start_quick_broker, cleanup, security
):
    server = start_quick_broker(store_url, security=security, **QUICK_PURGE)
    root = cleanup.enter_context(closing(App(server.address, token="root")))
    shop = cleanup.enter_context(closing(App(server.address, token="shop", outbox=Away())))
    own = write(shop)
    with pytest.raises(ConnectionError):
        await drain(shop)
    for handle in (own, await root.aenqueue("a", queue="secret")):
        await handle.acancel()
    await purge_pass(server)
    assert await ids(root) == {own.id}


async def test_a_job_outlasts_retention_until_its_relay_has_marked_the_row(
    store_url, start_quick_broker, cleanup
):
    server = start_quick_broker(store_url, **QUICK_PURGE)
    app = cleanup.enter_context(closing(App(server.address, outbox=(outbox := Away()))))
    handle = write(app)
    with pytest.raises(ConnectionError):
        await drain(app)
    await handle.acancel()
    await purge_pass(server)
    outbox.away = False
    assert await drain(app) == 1
    assert (await handle.astatus()).state is State.CANCELLED


async def test_a_relay_that_stops_in_good_order_holds_nothing(start_quick_broker, cleanup):
    server = start_quick_broker(**QUICK_PURGE)
    app = cleanup.enter_context(closing(App(server.address, outbox=MemoryOutbox())))
    handle = write(app)
    relay = asyncio.create_task(Relay(app.outbox, WakelinePublisher(app)).run())
    await aeventually(lambda: ids(app))
    await handle.acancel()
    relay.cancel()
    await asyncio.wait([relay])

    async def purged():
        return not await ids(app)

    await aeventually(purged)


async def test_a_batch_that_was_frozen_past_its_hold_makes_no_job(
    quick_broker, cleanup, monkeypatch
):
    class Frozen(WakelinePublisher):
        async def publish(self, envelopes):
            await asyncio.sleep(0.02)
            return await super().publish(envelopes)

    monkeypatch.setattr("wakeline.outbox.jobs.hold._SECONDS", 0.01)
    app = cleanup.enter_context(closing(App(quick_broker.address, outbox=MemoryOutbox())))
    write(app)
    with pytest.raises(BrokerUnavailable):
        await Relay(app.outbox, Frozen(app)).drain()
    assert not await ids(app)
    assert await app.outbox.pending_count() == 1


async def purge_pass(server):
    """Returns once a purge has run that began after this call."""
    purger, passes = server.server.broker.purge, []
    purge = purger.purge

    async def counted():
        passes.append(await purge())
        return passes[-1]

    purger.purge = counted
    await aeventually(lambda: passes)
