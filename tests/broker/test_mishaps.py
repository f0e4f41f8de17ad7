"""Mishaps that must stay small: a broken stream, a slow search, a stumble at the start."""

import asyncio
import math
import threading

import grpc
import pytest

from harness import eventually
from harness.backlogs import jobs
from harness.specimen import NOW, new_job
from wakeline.outbox import SqlOutbox
from wakeline.v1 import admin_pb2, job_pb2, types_pb2
from wakeline_broker import server
from wakeline_broker.contract import Recurrence, Schedule, State
from wakeline_broker.core.refusal import Cause
from wakeline_broker.operations import bulk
from wakeline_broker.operations.bulk import Selection
from wakeline_broker.operations.caller import Caller
from wakeline_broker.shell.broker import Broker
from wakeline_broker.stores import open_store
from wakeline_stores.conformance.moves import take, wanting


@pytest.mark.parametrize("immediate", [False, True])
def test_a_lease_taken_as_its_stream_breaks_is_handed_back(immediate, start_quick_broker, connect):
    thread = start_quick_broker(lease=600)
    client, store = connect(thread.address), thread.server.broker.runtime.store
    job_id, claim, broken = client.enqueue("work"), store.claim, threading.Event()

    async def slow_to_answer(*arguments):
        claimed = await claim(*arguments)
        await asyncio.to_thread(broken.wait, 30)
        return claimed

    store.claim = slow_to_answer
    with client.worker("work").open_claim(immediate=immediate):
        client.wait_for(types_pb2.STATE_LEASED, job_id)
    eventually(lambda: not thread.server.broker.presence._streams, "the stream to end")
    broken.set()

    client.wait_for(types_pb2.STATE_SCHEDULED, job_id)
    assert client.reasons(job_id) == ["enqueued", "claimed", "handed_back"]


def test_a_search_that_times_out_fails_alone(postgres_url, start_quick_broker, connect, caplog):
    thread = start_quick_broker(postgres_url)
    client, store = connect(thread.address), thread.server.broker.runtime.store
    too_slow = "SET LOCAL statement_timeout = 1; SELECT pg_sleep(5)"
    store.find = lambda *_: store.read(lambda db: db.execute(too_slow))

    with pytest.raises(grpc.RpcError) as refusal:
        client.jobs.ListJobs(job_pb2.ListJobsRequest())

    assert "not ready" not in caplog.text
    assert "narrow" in refusal.value.details()


def test_a_dry_run_of_delete_spares_what_delete_spares(client):
    parent, other, loner = client.enqueue_many("work", [{}] * 3)
    client.enqueue("child", after_end=[parent, other])
    client.cancel(parent)
    client.cancel(loner)

    def delete(dry_run):
        selection = {"ids": {"ids": [parent, loner]}, "dry_run": dry_run}
        return client.admin.DeleteJobs(admin_pb2.DeleteJobsRequest(selection=selection)).outcome

    foretold = delete(dry_run=True)
    assert (foretold.changed, list(foretold.refusals)) == (1, [parent])
    foretold.ClearField("as_of")
    assert delete(dry_run=False) == foretold


@pytest.fixture
async def unstarted(postgres_url):
    broker = Broker(open_store(postgres_url, auto_migrate=True))
    yield broker
    await broker.close()
    await broker.runtime.store.close()


async def test_a_connection_lost_during_the_start_is_made_again(unstarted):
    store = unstarted.runtime.store
    time = store.time

    async def cut_once():
        store.time = time
        await store.read(lambda db: db.fetch("SELECT pg_terminate_backend(pg_backend_pid())"))

    store.time = cut_once
    await unstarted.start()
    assert store.time is time


async def test_a_time_zone_that_only_another_broker_knows_stops_no_other_schedule(
    unstarted, caplog
):
    store = unstarted.runtime.store
    for zone in ("Mars/Olympus", "UTC"):
        recurrence = Recurrence(id=zone, cron="@yearly", timezone=zone, job=new_job())
        await store.save_schedule(Schedule(recurrence=recurrence, created_at=0, next_tick=NOW), NOW)

    await unstarted.ticker.tick()
    await unstarted.ticker.tick()

    assert [each.recurrence.id for each in await store.schedules() if each.last_job_id] == ["UTC"]
    assert caplog.text.count("'Mars/Olympus' is not known") == 1


async def test_no_lease_is_swept_while_the_outbox_holds_up_the_start(sqlite_url, monkeypatch):
    store = open_store(sqlite_url, auto_migrate=True)
    monkeypatch.setattr(server, "open_store", lambda *_, **__: store)
    states = []

    async def slow_to_migrate(_):
        await store.enqueue(jobs(1, due_at=1.0), 1.0)
        [lease] = await take(store, wanting(), 1.0)
        await asyncio.sleep(0.5)
        states.extend(job.state for job in await store.load(seqs=[lease.seq]))

    monkeypatch.setattr(SqlOutbox, "migrate", slow_to_migrate)
    settings = server.Settings(sqlite_url, auto_migrate=True, listen="127.0.0.1:0", lease=0.1)
    async with server.running(settings):
        assert states == [State.LEASED]


@pytest.mark.parametrize("action", ["requeue", "delete"])
async def test_a_job_that_is_purged_during_an_action_is_answered_as_not_found(action):
    store = open_store("memory://")
    broker, [job] = Broker(store), jobs(1)
    await store.enqueue([job], NOW)
    await bulk.cancel_jobs(Caller(broker), Selection([job.id]))
    load = store.load

    async def purge_after_loading(**which):
        loaded = await load(**which)
        await store.purge(State.CANCELLED, math.inf, 10)
        return loaded

    store.load = purge_after_loading
    done = await getattr(bulk, f"{action}_jobs")(Caller(broker), Selection([job.id]))
    await store.close()
    assert {job_id: each.cause for job_id, each in done.refused.items()} == {
        job.id: Cause.NOT_FOUND
    }
