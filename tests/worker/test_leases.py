"""A worker keeps its leases and its results through blocked loops and absent brokers."""

import asyncio
import logging
import threading
import time

import pytest

from harness import PATIENCE, eventually
from wakeline import State, StopReason, WakelineError, current_job
from wakeline.transport import stream_timeouts


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


@pytest.mark.parametrize("block", [time.sleep, spin])
@pytest.mark.drill
def test_leases_survive_a_loop_that_is_blocked_for_three_of_them(durable_app, start_worker, block):
    app = durable_app
    blocking = threading.Event()

    @app.job("latecomer")
    async def latecomer() -> int:
        return current_job().attempt

    @app.job("blocker")
    async def blocker() -> int:
        await app.aenqueue("other")  # The blocked loop has an asyncio channel open too.
        blocking.set()
        block(3)
        return current_job().attempt

    start_worker(app)
    handles = [blocker.enqueue()]
    assert blocking.wait(PATIENCE)
    handles.append(latecomer.enqueue())
    for handle in handles:
        assert handle.result(PATIENCE) == 1
        reasons = [transition.reason for transition in handle.status().timeline]
        assert reasons == ["enqueued", "claimed", "succeeded"]


def test_a_worker_fills_its_slots_and_no_more(app, start_worker, gate):
    started = []

    @app.job("wait")
    def wait():
        started.append(current_job().id)
        gate.wait()

    handles = app.enqueue_many(wait.call() for _ in range(30))
    start_worker(app, concurrency=12)
    eventually(lambda: len(started) >= 12)
    assert len(list(app.admin.jobs(states=[State.LEASED]))) == 12
    gate.set()
    for handle in handles:
        handle.result(PATIENCE)
    assert sorted(started) == sorted(handle.id for handle in handles)


def test_a_worker_takes_only_from_its_queues(app, start_worker):
    @app.job("job")
    async def job(): ...

    other, ours = job.using(queue="other").enqueue(), job.using(queue="ours").enqueue()
    start_worker(app, queues=["ours"])
    ours.result(PATIENCE)
    assert other.status().attempt == 0


def test_a_result_and_a_checkpoint_wait_for_the_broker_to_return(
    make_app, start_broker, sqlite_url, start_worker, gate, caplog
):
    caplog.set_level(logging.INFO, "wakeline")
    broker = start_broker(sqlite_url, lease=30)
    app = make_app(broker.address)
    events = []

    @app.job("job")
    def job(save: bool) -> int:
        events.append("started")
        gate.wait()
        if save:
            current_job().save_checkpoint(1)
        events.append("saved" if save else "returned")
        return current_job().attempt

    worker = start_worker(app).wait_until_ready().worker
    handles = [job.enqueue(True), job.enqueue(False)]
    eventually(lambda: len(events) == 2 and "is ready" in caplog.text)
    broker.kill()
    eventually(lambda: not worker.ready)
    gate.set()
    eventually(lambda: "returned" in events and "is not ready" in caplog.text)
    assert "saved" not in events
    broker.start()
    assert [handle.result(PATIENCE) for handle in handles] == [1, 1]
    eventually(lambda: caplog.text.count("is ready") == 2)
    assert caplog.text.count("is not ready") == 1


def test_a_handler_learns_that_its_lease_is_lost(app, make_app, start_proxy, start_worker):
    proxy = start_proxy(app.url)
    cut_off = make_app(proxy.address)
    seen = []

    @cut_off.job("job")
    async def job() -> int:
        job = current_job()
        if job.attempt == 1:
            try:
                proxy.go_silent()
                await asyncio.sleep(PATIENCE)
            finally:
                with pytest.raises(WakelineError, match="no longer holds"):
                    await job.asave_checkpoint(1)
                seen.append(job.stop_reason)
        return job.attempt

    handle = app.enqueue("job")
    start_worker(cut_off, concurrency=1)
    eventually(lambda: "expired" in [each.reason for each in handle.status().timeline])
    proxy.recover()
    proxy.cut()
    assert handle.result(PATIENCE) == 2
    assert seen == [StopReason.LOST_LEASE]


def test_a_silent_stream_is_replaced_although_its_connection_answers_pings(
    make_app, start_quick_broker, start_proxy, start_worker, monkeypatch, caplog
):
    monkeypatch.setattr(stream_timeouts, "SILENCE_SECONDS", 0.3)
    proxy = start_proxy(start_quick_broker(lease=30).address)
    app = make_app(proxy.address)

    @app.job("job")
    async def job(): ...

    start_worker(app)
    eventually(lambda: proxy.connections >= 2 and "gone silent" in caplog.text)
    monkeypatch.undo()
    job.enqueue().result(PATIENCE)
