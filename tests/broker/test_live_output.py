"""Live output, from a worker's Emit to the client's loop. No poll comes during these tests."""

import asyncio
import json
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import psycopg
import pytest

from harness import aeventually, eventually
from harness.output import emit, emitting
from wakeline import JobCancelled, JobFailed, JobNotFound, OutputMismatch, Refused
from wakeline.v1 import journal_pb2 as pb
from wakeline.v1 import worker_pb2
from wakeline.v1.journal_pb2_grpc import JournalServiceStub
from wakeline_broker.rpc import endpoint
from wakeline_stores.postgres import PostgresStore

NO_POLLS = {"lease": 3600, "poll_interval": 3600}
MIB = 1024 * 1024


@dataclass
class Token:
    text: str


@pytest.fixture
def address(store_url, start_quick_broker):
    return start_quick_broker(store_url, **NO_POLLS).address


@pytest.fixture
def local(start_quick_broker):
    return start_quick_broker(**NO_POLLS).address


def values(items, count=None):
    return [item.value for item in islice(items, count)]


def connect_to(url):
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(url.removeprefix("sqlite:///")))
    return closing(psycopg.connect(url))


def test_a_reader_gets_old_items_and_then_live_ones_until_the_job_ends(address, connect, make_app):
    job = emitting(connect(address))
    handle = make_app(address).handle(job.id)
    job.emit("old")
    items = iter(handle.stream())
    assert values(items, 1) == ["old"]
    job.emit("a", "b")
    assert values(items, 2) == ["a", "b"]
    job.finish(worker_pb2.OUTCOME_KIND_HANDED_BACK)
    job.claim()
    job.emit("again", "c")
    job.finish()
    assert [(each.value, each.position, each.restarted) for each in items] == [
        ("again", 4, True),
        ("c", 5, False),
    ]
    assert values(handle.stream(after=2)) == ["b", "again", "c"]
    assert values(handle.stream(after=5)) == []
    with pytest.raises(Refused, match="has emitted only 5 items"):
        values(handle.stream(after=6))


def test_items_and_the_end_cross_brokers_without_a_poll(
    postgres_url, start_quick_broker, connect, make_app
):
    near, far = (start_quick_broker(postgres_url, **NO_POLLS).address for _ in range(2))
    job = emitting(connect(near))
    items = iter(make_app(far).handle(job.id).stream())
    for number in range(5):
        job.emit(number)
        assert next(items).value == number
    threading.Timer(0.05, job.finish).start()
    assert values(items) == []


def test_a_job_that_does_not_succeed_raises_after_its_last_item(local, connect, make_app):
    app, client = make_app(local), connect(local)

    async def read(handle, into):
        async for item in handle.stream():
            into.append(item.value)

    for error in (JobFailed, JobCancelled):
        job = emitting(client)
        job.emit("last words")
        if error is JobCancelled:
            client.cancel(job.id)
        job.finish(worker_pb2.OUTCOME_KIND_ABORTED, failure={"type": "Oops"})
        items, seen = iter(app.handle(job.id).stream()), []
        assert values(items, 1) == ["last words"]
        with pytest.raises(error, match=job.id):
            next(items)
        with pytest.raises(error, match=job.id):
            asyncio.run(read(app.handle(job.id), seen))
        assert seen == ["last words"]
    app.admin.delete([job.id])
    with pytest.raises(JobNotFound):
        values(app.handle(job.id).stream())
    with pytest.raises(JobNotFound):
        asyncio.run(read(app.handle(job.id), seen))


def test_values_are_rebuilt_as_the_type_given_and_a_misfit_says_how_to_go_on(
    local, connect, make_app
):
    job = emitting(connect(local))
    job.emit({"text": "a"}, 7, {"text": "b"})
    job.finish()
    handle = make_app(local).handle(job.id)
    items = iter(handle.stream(Token))
    assert values(items, 1) == [Token("a")]
    with pytest.raises(OutputMismatch, match=r"item 2 .* does not fit Token.*stream\(after=2\)"):
        next(items)
    assert values(handle.stream(Token, after=2)) == [Token("b")]
    assert values(handle.stream(Token | int)) == [Token("a"), 7, Token("b")]
    with pytest.raises(Refused, match="after is -1"):
        handle.stream(after=-1)


def test_an_emit_that_is_refused_or_stale_stores_nothing(local, connect, make_app, monkeypatch):
    monkeypatch.setattr("wakeline_protocol.bounds.OUTPUT_ITEMS", 2)
    job = emitting(connect(local))
    job.emit("a")
    assert "over the limit" in emit(job, 1, ["b", "x" * 2 * MIB]).refusal.message
    assert "limit of 1,000,000 items" in emit(job, 1, "bc").refusal.message
    assert "never came" in emit(job, 2, "c").refusal.message
    job.finish()
    assert emit(job, 1, "b").lost
    assert values(make_app(local).handle(job.id).stream()) == ["a"]


def test_a_reader_that_takes_nothing_holds_up_nobody_and_has_nothing_queued_for_it(
    start_quick_broker, connect, make_app, monkeypatch
):
    broker = start_quick_broker(**NO_POLLS)
    store, pages = broker.server.broker.runtime.store, []
    read_output = store.read_output

    async def counted(*arguments, **options):
        read = await read_output(*arguments, **options)
        pages.extend(page.items[-1].position for page in read if page.items)
        return read

    monkeypatch.setattr(store, "read_output", counted)
    job, stub = (
        emitting(connect(broker.address)),
        JournalServiceStub(connect(broker.address).channel),
    )
    stalled = stub.StreamOutput(pb.StreamOutputRequest(job_id=job.id))
    next(stalled)
    for _ in range(40):
        job.emit("x" * MIB)
    job.finish()
    assert max(pages) < 30  # What gRPC's buffers take.
    assert sum(1 for _ in make_app(broker.address).handle(job.id).stream()) == 40
    assert [item.position for each in stalled for item in each.items] == [*range(1, 41)]


@pytest.mark.drill
def test_a_thousand_readers_share_their_reads(start_quick_broker, connect, monkeypatch):
    broker = start_quick_broker(**NO_POLLS)
    client = connect(broker.address)
    jobs, stub = [emitting(client) for _ in range(10)], JournalServiceStub(client.channel)
    readers = [stub.StreamOutput(pb.StreamOutputRequest(job_id=job.id)) for job in jobs * 100]
    for reader in readers:
        next(reader)
    store, cursors = broker.server.broker.runtime.store, []
    read_output = store.read_output

    def counted(given, *arguments, **options):
        cursors.extend(given)
        return read_output(given, *arguments, **options)

    monkeypatch.setattr(store, "read_output", counted)
    for padding, reads in ((0, 1), (10_000, 2)):
        cursors.clear()
        for job in jobs:
            job.emit(job.id + " " * padding)
        for job, reader in zip(jobs * 100, readers, strict=True):
            [item] = next(each.items for each in reader if each.items)
            assert json.loads(item.value.data).strip() == job.id
        assert len(cursors) == reads * len(jobs)
    for reader in readers:
        reader.cancel()


@pytest.mark.drill
def test_a_stream_outlasts_restarts_of_the_broker_without_a_gap_or_a_repeat(
    store_url, start_broker, connect, make_app
):
    broker = start_broker(store_url, lease=60)
    job, handle = emitting(connect(broker.address)), make_app(broker.address).handle
    blocking, awaited = [], []

    async def read():
        async for item in handle(job.id).stream():
            awaited.append(item.value)

    def block():
        for item in handle(job.id).stream():
            blocking.append(item.value)

    readers = [
        threading.Thread(target=each, daemon=True) for each in (block, lambda: asyncio.run(read()))
    ]
    for reader in readers:
        reader.start()
    for stop in (broker.kill, broker.terminate):
        job.emit(job.sent)
        eventually(lambda: len(blocking) == len(awaited) == job.sent)
        job.emit(job.sent)
        stop()
        broker.start()
        assert not emit(job, job.sent - 1, [job.sent - 1]).lost  # As after a lost answer.
    job.finish()
    eventually(lambda: not any(reader.is_alive() for reader in readers))
    assert blocking == awaited == [0, 1, 2, 3]


def test_a_transactional_handle_waits_for_the_relay_to_stream_and_to_signal(
    store_url, start_quick_broker, connect, make_app
):
    broker = start_quick_broker(store_url, lease=60, poll_interval=0.1)
    app, client, seen = make_app(broker.address), connect(broker.address), []
    with connect_to(store_url) as database:
        handle = app.enqueue("talk", transaction=database)
        calls = (lambda: seen.extend(values(handle.stream())), lambda: handle.send_signal("go", 1))
        reader, sender = threads = [threading.Thread(target=each, daemon=True) for each in calls]
        for thread in threads:
            thread.start()
        reader.join(0.1)
        assert all(thread.is_alive() for thread in threads)
        database.commit()
    eventually(lambda: not sender.is_alive())
    listed = JournalServiceStub(client.channel).ListSignals(pb.ListSignalsRequest(job_id=handle.id))
    assert [(each.name, each.value.data) for each in listed.signals] == [("go", b"1")]
    job = emitting(client, handle.id)
    job.emit("hello")
    job.finish()
    eventually(lambda: not reader.is_alive())
    assert seen == ["hello"]


def test_a_large_output_is_freed_in_steps_after_its_job_is_deleted(
    store_url, start_quick_broker, connect, make_app, monkeypatch
):
    monkeypatch.setattr("wakeline_stores.sql.live_output.trimming._BYTES", 1)
    address = start_quick_broker(store_url, lease=60, poll_interval=0.02).address
    client, prefix = connect(address), "wakeline_" if "sqlite" in store_url else "wakeline."
    deleted, kept = emitting(client), emitting(client)
    kept.emit("kept")
    for number in range(5):
        deleted.emit(number)
    deleted.finish()
    make_app(address).admin.delete([deleted.id])

    def rows():
        with connect_to(store_url) as database:
            count = "SELECT count(*) FROM {}output_{}".format
            return [
                database.execute(count(prefix, each)).fetchone() for each in ("heads", "chunks")
            ]

    eventually(lambda: rows() == [(1,), (1,)])


async def test_a_hint_for_thousands_of_jobs_names_each_rather_than_wake_everything(postgres_url):
    store, heard = PostgresStore(postgres_url), []
    sender, listener = await store.open_hints(lambda _: None), await store.open_hints(heard.append)
    await aeventually(lambda: sender.send(["hello"]) or ["hello"] in heard)
    names = {f"o{seq}" for seq in range(10**6, 10**6 + 5000)}
    sender.send(names)
    await aeventually(lambda: names <= {name for each in heard for name in each or ()})
    for each in (sender, listener, store):
        await each.close()


def test_blocking_readers_leave_their_apps_connection_to_its_other_calls(
    start_quick_broker, connect, make_app, monkeypatch
):
    monkeypatch.setitem(endpoint.OPTIONS, "grpc.max_concurrent_streams", 4)  # nginx allows 128.
    address = start_quick_broker(**NO_POLLS).address
    job = emitting(connect(address))
    handle = make_app(address).handle(job.id)
    job.emit("first")
    readers = [iter(handle.stream()) for _ in range(6)]
    assert [next(each).value for each in readers] == ["first"] * 6
    assert handle.status().id == job.id
    job.finish()
    assert [values(each) for each in readers] == [[]] * 6
